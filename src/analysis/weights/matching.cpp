#include "analysis/weights/matching.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "abrupt/model/inference.hpp"
#include "analysis/columns.hpp"
#include "analysis/models.hpp"
#include "core/names.hpp"
#include "model/transformer/layout.hpp"
#include "solvers/assignment.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// Between the columns of two matrices [sample, unit]. A constant unit correlates with none.
at::Tensor correlations(const at::Tensor& left, const at::Tensor& right) {
  const auto standardized = [](const at::Tensor& values) {
    const at::Tensor apart = values - values.mean(0);
    return apart / apart.norm(2, 0).clamp_min(1e-20);
  };
  return standardized(left).t().mm(standardized(right)).nan_to_num(0).cpu();
}

struct Pairs {
  explicit Pairs(const at::Tensor& similarities)
      : order(solvers::assignment(-similarities)), similarity(similarities.gather(1, order.unsqueeze(1)).squeeze(1)) {}

  at::Tensor order;  ///< each unit's match
  at::Tensor similarity;

  Json row(const char* scope) const {
    return {{"scope", scope}, {"correlation", similarity.mean().item<double>()}, {"matches", integers(order)}};
  }
};

class Matcher {
 public:
  Matcher(const Model& model, const Model& other, Inputs inputs)
      : model_(model), other_(other), inputs_(std::move(inputs)), weights_(other.weights()) {}

  Matching match() && {
    match_residual_stream();
    for (int64_t layer = 0; layer < model_.options().layers; ++layer) {
      match_heads(layer);
      if (model_.options().mlp_width != 0) match_neurons(layer);
    }
    return {other_.with_weights(weights_), rows_};
  }

 private:
  std::pair<Activations, Activations> both(const std::vector<std::string>& points) const {
    return {record(model_, inputs_, points), record(other_, inputs_, points)};
  }

  void reorder(const std::string& pattern, int64_t axis, const at::Tensor& order) {
    for (auto& [name, tensor] : weights_) {
      if (fits(pattern, name)) tensor = tensor.detach().index_select(axis, order.to(tensor.device()));
    }
  }

  void match_residual_stream() {
    const std::vector<std::string> points = model_.architecture().state_points();
    const auto [own, theirs] = both(points);
    at::Tensor sum;
    for (const std::string& point : points) {
      const at::Tensor found = correlations(own.at(point).flatten(0, 1), theirs.at(point).flatten(0, 1));
      sum = sum.defined() ? sum + found : found;
    }
    const Pairs pairs(sum / std::ssize(points));
    rows_.push_back(pairs.row("residual"));
    for (const char* reader : {"*embed.weight", "*.query.weight", "*.key.weight", "*.value.weight", "*.mlp.gate.weight",
                               "*.mlp.input.weight", "readout.weight", "readout_transform.weight"})
      reorder(reader, 1, pairs.order);
    for (const char* writer : {"*.output.*", "*.attn_norm.*", "*.mlp_norm.*", "embed_norm.*", "final_norm.*",
                               "readout_transform.*", "readout_norm.*"})
      reorder(writer, 0, pairs.order);
  }

  void match_neurons(int64_t layer) {
    const std::string mlp = block_prefix(layer) + "mlp.", point = mlp + "hook_post";
    const auto [own, theirs] = both({point});
    const Pairs pairs(correlations(own.at(point).flatten(0, 1), theirs.at(point).flatten(0, 1)));
    rows_.emplace_back(pairs.row("neurons"))["layer"] = layer;
    for (const char* writer : {"input.*", "gate.*"}) reorder(mlp + writer, 0, pairs.order);
    reorder(mlp + "output.weight", 1, pairs.order);
  }

  /// By their patterns, and then the entries within each pair. Heads that share keys move as one group.
  void match_heads(int64_t layer) {
    const BlockForm& form = model_.options().block;
    const std::string attn = block_prefix(layer) + "attn.";
    const auto [own, theirs] = both({attn + "hook_pattern", attn + "hook_k", attn + "hook_v"});
    const int64_t groups = form.key_heads.value_or(form.heads), sharing = form.heads / groups;
    const int64_t width = head_width_of(model_.options());
    const auto by_group = [&](const Activations& found) {
      return found.at(attn + "hook_pattern").unflatten(1, {groups, sharing}).movedim(1, -1).reshape({-1, groups});
    };
    const Pairs pairs(correlations(by_group(own), by_group(theirs)));
    // Positions and norms tell the entries of a key apart.
    const bool keys_move =
        form.position_encoding != PositionEncoding::rotary && form.query_key_norm == QueryKeyNorm::none;

    std::vector<at::Tensor> keys, values, queries, outputs;
    for (int64_t group = 0; group < groups; ++group) {
      const auto match = pairs.order[group].item<int64_t>();
      const auto entries = [&](const std::string& point) {
        return Pairs(correlations(own.at(point).select(2, group).flatten(0, 1),
                                  theirs.at(point).select(2, match).flatten(0, 1)))
            .order;
      };
      const at::Tensor key = keys_move ? entries(attn + "hook_k") : at::arange(width), value = entries(attn + "hook_v");
      keys.push_back(key + match * width);
      values.push_back(value + match * width);
      for (int64_t member = 0; member < sharing; ++member) {
        const int64_t head = match * sharing + member;
        queries.push_back(key + head * width);
        outputs.push_back(value + head * width);
        rows_.push_back({{"scope", "head"},
                         {"layer", layer},
                         {"head", group * sharing + member},
                         {"match", head},
                         {"correlation", pairs.similarity[group].item<double>()}});
      }
    }
    const bool norms_move = form.query_key_norm == QueryKeyNorm::all_heads;
    reorder(attn + (norms_move ? "query*" : "query.*"), 0, at::cat(queries));
    reorder(attn + (norms_move ? "key*" : "key.*"), 0, at::cat(keys));
    reorder(attn + "value.*", 0, at::cat(values));
    reorder(attn + "output.weight", 1, at::cat(outputs));
  }

  const Model &model_, &other_;
  Inputs inputs_;
  Weights weights_;
  Table rows_;
};

}  // namespace

bool can_match_units(const Model& model, const Model& other) {
  if (!other.permanent_hooks().empty()) return false;  // they name heads by their places, which matching changes
  return model.architecture().weight_layout() != nullptr && other.architecture().weight_layout() != nullptr &&
         have_same_shape(model, other) && model.options().block.heads == other.options().block.heads;
}

Matching match_units(const Model& model, const Model& other, const Batch& batch) {
  constexpr int64_t most_positions = 4096;
  return Matcher(model, other, sequences(batch, 0, 1 + most_positions / batch.targets.size(1)).inputs()).match();
}

}  // namespace abrupt::analysis
