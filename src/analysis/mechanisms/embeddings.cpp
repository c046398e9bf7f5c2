#include "analysis/mechanisms/embeddings.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include <ATen/ops/cat.h>
#include <ATen/ops/isin.h>
#include <functional>
#include <optional>

#include "analysis/columns.hpp"
#include "analysis/models.hpp"
#include "analysis/weights/point_clouds.hpp"
#include "core/singular_vectors.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

constexpr int64_t decimals = 6;
constexpr int64_t most_tokens = 4096;

/// The tokens that occur, in order; of a large vocabulary, the commonest.
at::Tensor common_tokens(const at::Tensor& sequences) {
  const auto counts = sequences.flatten().bincount();
  const auto rare = counts.argsort(/*stable=*/true, 0, /*descending=*/true).slice(0, most_tokens);
  return counts.index_fill(0, rare, 0).nonzero().flatten();
}

/// The table with a row for each position. Undefined if there is none, as in a rotary model.
at::Tensor position_embeddings(const Model& model) {
  for (const Parameter& parameter : model.parameters()) {
    const bool is_table = parameter.value.dim() == 2 && parameter.value.size(0) >= model.dimensions().positions;
    if (parameter.component == Component::position_embedding && is_table) return parameter.value.detach();
  }
  return {};
}

/// Some rows of an embedding, with their first two principal components.
struct Cloud {
  Cloud(const at::Tensor& table, const at::Tensor& rows)
      : points(table.detach().index_select(0, rows.to(table.device())).to(at::kDouble)) {
    const auto all = right_singular_vectors(centered(points));
    components = at::constant_pad_nd(all, {0, 0, 0, 2 - all.size(0)});  // crops, or pads a lone one with zeros
  }

  /// [2, point]
  at::Tensor on(const Cloud& other) const { return other.components.to(points.device()).mm(centered(points).t()); }

  at::Tensor points;
  at::Tensor components;  ///< [2, width]
};

Json layout(const char* measure, const Cloud& cloud, const Cloud& final_cloud) {
  const auto own = cloud.on(cloud);
  const auto on_final = cloud.on(final_cloud);
  return {{"measure", measure},
          {"norm", rounded(cloud.points.norm(2, 1), decimals)},
          {"pc1", rounded(own[0], decimals)},
          {"pc2", rounded(own[1], decimals)},
          {"final_pc1", rounded(on_final[0], decimals)},
          {"final_pc2", rounded(on_final[1], decimals)},
          {"explained", rounded(own.square().sum(1) / centered(cloud.points).square().sum(), decimals)},
          {"cka", linear_cka(cloud.points, final_cloud.points)}};
}

/// The share of the variance of `quantity` that the two components explain. They are uncorrelated, so theirs add up.
double explained_by_components(const at::Tensor& quantity, const Cloud& cloud) {
  const auto places = cloud.on(cloud).cpu();
  const auto deviations = centered(quantity);
  return ((places.mv(deviations).square() / places.square().sum(1)).nansum() / deviations.square().sum())
      .item<double>();
}

void add_values(Json& row, const Cloud& cloud, const at::Tensor& values) {
  row["value"] = rounded(values, 2);
  row["sign_r2"] = explained_by_components(values.sign(), cloud);
  row["size_r2"] = explained_by_components(values.abs(), cloud);
}

void add_grid(Json& row, const Cloud& cloud, int64_t columns) {
  const int64_t rows = cloud.points.size(0) / columns;
  const auto positions = at::arange(rows * columns);
  row["row"] = integers(positions.floor_divide(columns));
  row["column"] = integers(positions % columns);
  row["cluster"] = integers(clusters(cloud.points, columns));

  const auto grid = centered(cloud.points).view({rows, columns, -1});
  const auto share_left = [&](int64_t averaged) {
    return (grid.mean(averaged).square().mean() / grid.square().mean()).item<double>();
  };
  const auto freedom = static_cast<double>(rows * columns - 1);
  row["row_share"] = share_left(1);
  row["row_share_chance"] = (rows - 1) / freedom;
  row["column_share"] = share_left(0);
  row["column_share_chance"] = (columns - 1) / freedom;
}

/// Shuffles each row of `order` in place, each in its own way.
void shuffle_rows(const at::Tensor& order) {
  Random random(0, "analysis/positions");
  for (const auto& row : order.unbind()) row.copy_(row.take(shuffled(row.size(0), random)));
}

void add_permuted_rows(Table& table, const Model& model, const Batch& batch, std::optional<int64_t> columns) {
  const auto original = position_embeddings(model);
  const auto permuted = model.clone();
  const int64_t entries = batch.tokens.size(1);
  const auto measure = [&](const char* permutation,
                           const std::function<at::Tensor(const at::Tensor&)>& rows_to_shuffle) {
    const auto order = at::arange(entries);
    if (rows_to_shuffle) shuffle_rows(rows_to_shuffle(order));
    position_embeddings(permuted).slice(0, 0, entries).copy_(original.index_select(0, order.to(original.device())));
    table.push_back({{"measure", "permuted"}, {"permutation", permutation}});
    add_metrics(table.back(), permuted, batch);
  };
  measure("none", {});
  if (columns) {
    measure("within_rows", [width = *columns](const at::Tensor& order) { return order.view({-1, width}); });
    measure("within_columns", [width = *columns](const at::Tensor& order) { return order.view({-1, width}).t(); });
  } else if (batch.prompt_length > 1) {
    measure("within_question",
            [&](const at::Tensor& order) { return order.slice(0, 0, batch.prompt_length - 1).view({1, -1}); });
  }
  measure("all", [](const at::Tensor& order) { return order.view({1, -1}); });
}

std::vector<Figure> embeddings_figures() {
  return {{.title = "Likeness to the final embeddings",
           .caption = "Linear CKA: a layout that nears 1 before the amber band was in place before the drop.",
           .y = {"cka"},
           .series = "measure",
           .where = {{"measure", {"tokens", "positions"}}}},
          {.title = "Shuffled positions",
           .caption = "A line that parts from the unshuffled one marks an order that the model relies on. In a matrix, "
                      "shuffling within rows hides the column, and within columns the row.",
           .y = {"loss"},
           .series = "permutation",
           .where = {{"measure", "permuted"}}}};
}

}  // namespace

Measure prepare_embeddings(const Model& final_model, const Batch& batch, std::optional<int64_t> columns) {
  // Where tokens and answers are both numbers, those of the answers count too, and the mask does not.
  const at::Tensor token_values = at::tensor(final_model.dimensions().token_values);
  at::Tensor tokens = batch.tokens.flatten(), values;
  if (token_values.numel() > 0 && batch.loss == Loss::squared_error) {
    tokens = at::cat({tokens, at::isin(token_values, batch.targets).nonzero().flatten()});
    tokens = common_tokens(tokens.masked_select(token_values.take(tokens).isfinite()));
    values = token_values.take(tokens);
  } else {
    tokens = common_tokens(tokens);
  }
  const auto positions = at::arange(batch.tokens.size(1));
  const Cloud final_tokens(final_model.token_embeddings(), tokens);
  std::optional<Cloud> final_positions;
  if (position_embeddings(final_model).defined()) {
    final_positions.emplace(position_embeddings(final_model), positions);
  }

  return [=](const Model& model) {
    require_same_shape(model, final_model);
    const Cloud own_tokens(model.token_embeddings(), tokens);
    Table table;
    table.push_back(layout("tokens", own_tokens, final_tokens));
    if (values.defined()) {
      add_values(table[0], own_tokens, values);
    } else {
      table[0]["token"] = integers(tokens);
    }
    if (!final_positions) return table;

    const Cloud own_positions(position_embeddings(model), positions);
    table.push_back(layout("positions", own_positions, *final_positions));
    if (columns) add_grid(table[1], own_positions, *columns);
    add_permuted_rows(table, model, batch, columns);
    return table;
  };
}

Analysis embeddings_analysis() {
  const auto prepare = [](const Subject& subject) {
    const Batch batch = subject.data();
    return prepare_embeddings(subject.final_model, batch, task_of(subject)->relations(sequences(batch, 0, 1)).columns);
  };
  const auto why_not_applicable = [](const Subject& subject) {
    return subject.final_model.has_token_embeddings() ? ""
                                                      : "it needs token embeddings, such as the built-in transformer's";
  };
  return {.prepare = prepare,
          .uses_final_model = true,
          .why_not_applicable = why_not_applicable,
          .figures = embeddings_figures()};
}

}  // namespace abrupt::analysis
