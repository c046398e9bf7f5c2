#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>

#include <string>

#include "analysis/batches.hpp"
#include "analysis/columns.hpp"
#include "analysis/point_clouds.hpp"
#include "analysis/prepared.hpp"
#include "analysis/states.hpp"

namespace abrupt::analysis {
namespace {

constexpr int64_t decimals = 6;
constexpr const char* token_table = "embed.weight";
constexpr const char* position_table = "pos_embed.weight";

/// Some rows of an embedding, with their first two principal components.
struct Cloud {
  Cloud(const Transformer& model, const char* table, const at::Tensor& rows)
      : points(model.parameter(table).value.detach().index_select(0, rows.to(model.compute().device)).to(at::kDouble)) {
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

Json token_row(const Cloud& cloud, const Cloud& final_cloud, const at::Tensor& values) {
  Json row = layout("tokens", cloud, final_cloud);
  row["value"] = rounded(values, 2);
  row["sign_r2"] = explained_by_components(values.sign(), cloud);
  row["size_r2"] = explained_by_components(values.abs(), cloud);
  return row;
}

Json position_row(const Cloud& cloud, const Cloud& final_cloud, int64_t rows, int64_t columns) {
  Json row = layout("positions", cloud, final_cloud);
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
  return row;
}

/// Shuffles each row of `order` in place, each in its own way.
void shuffle_rows(const at::Tensor& order) {
  Random random(0, "analysis/positions");
  for (const auto& row : order.unbind()) row.copy_(row.take(shuffled(row.size(0), random)));
}

void add_permuted_rows(Table& table, const Transformer& model, const Batch& batch, int64_t columns) {
  const auto original = model.parameter(position_table).value.detach();
  const auto permuted = model.clone();
  const int64_t entries = batch.tokens.size(1);
  for (const std::string permutation : {"none", "within_rows", "within_columns", "all"}) {
    const auto order = at::arange(entries);
    if (permutation == "within_rows") shuffle_rows(order.view({-1, columns}));
    if (permutation == "within_columns") shuffle_rows(order.view({-1, columns}).t());
    if (permutation == "all") shuffle_rows(order.view({1, -1}));
    permuted.parameter(position_table)
        .value.slice(0, 0, entries)
        .copy_(original.index_select(0, order.to(original.device())));
    table.push_back({{"measure", "permuted"}, {"permutation", permutation}});
    add_metrics(table.back(), permuted, batch);
  }
}

}  // namespace

Measure prepare_embeddings(const Transformer& final_model, const Batch& batch, int64_t columns) {
  const int64_t rows = matrices(batch, columns).size(1);
  const auto all_shown = MatrixCompletion::encode(batch.targets, at::zeros(batch.targets.sizes(), at::kBool)).tokens;
  const auto tokens = all_shown.flatten().bincount().nonzero().flatten();
  const auto values = at::zeros({MatrixCompletion::vocabulary}).put(all_shown, batch.targets).take(tokens);
  const auto positions = at::arange(rows * columns);
  const Cloud final_tokens(final_model, token_table, tokens);
  const Cloud final_positions(final_model, position_table, positions);

  return [=](const Transformer& model) {
    require_same_shape(model, final_model);
    Table table = {token_row({model, token_table, tokens}, final_tokens, values),
                   position_row({model, position_table, positions}, final_positions, rows, columns)};
    add_permuted_rows(table, model, batch, columns);
    return table;
  };
}

Table embeddings(const Transformer& model, const Transformer& final_model, const Batch& batch, int64_t columns) {
  return prepare_embeddings(final_model, batch, columns)(model);
}

}  // namespace abrupt::analysis
