#include "analysis/circuits/edge_effects.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "abrupt/core/error.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "analysis/circuits/edge_patcher.hpp"
#include "analysis/mechanisms/patching.hpp"
#include "core/transfer.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// A range of the data's sequences, traced on the batch (`own`) and on the counterfactual (`other`).
struct TracedSlice {
  TracedSlice(const EdgeGraph& graph, const Model& model, const PatchingData& data, int64_t begin, int64_t end)
      : batch(sequences(data.batch, begin, end)),
        counterfactual(sequences(data.counterfactual, begin, end)),
        weightings(send(data.weightings.slice(1, begin, end), model.compute().device)),
        kernels(model.compute().kernels),
        patcher(graph, model, batch.inputs()),
        own(patcher.trace()),
        other(EdgePatcher(graph, model, counterfactual.inputs()).trace()) {}

  /// [weighting, batch]
  at::Tensor losses(const at::Tensor& outputs) const {
    return (target_losses(outputs, batch, kernels) * weightings).sum(2);
  }

  /// The metric whose gradient is attributed, [weighting, batch]: the loss, or a linear stand-in for a squared error.
  at::Tensor attributed(const at::Tensor& outputs) const {
    if (batch.loss == Loss::cross_entropy) return losses(outputs);
    const at::Tensor direction = send(counterfactual.targets - batch.targets, outputs.device()).view_as(outputs);
    return ((outputs * direction).mean(2) * weightings).sum(2);
  }

  Batch batch, counterfactual;
  at::Tensor weightings;
  Kernels kernels;
  EdgePatcher patcher;
  Trace own, other;
};

at::Tensor no_effects(const EdgeGraph& graph, const Model& model, const PatchingData& data) {
  return at::zeros(
      {data.weightings.size(0), data.weightings.size(1), std::ssize(graph.readers), std::ssize(graph.writers)},
      model.parameters().front().value.options());
}

}  // namespace

PatchingData patching_data(const Batch& batch, const Batch& counterfactual, const std::string& group) {
  require_same_shape(batch, counterfactual);
  std::vector<at::Tensor> weightings = {batch.weights.defined() ? batch.weights
                                                                : at::ones(batch.targets.sizes().slice(0, 2))};
  if (!group.empty()) weightings.push_back(batch.groups.at(group).to(at::kFloat));
  for (at::Tensor& weights : weightings) weights = weights / weights.sum(1).mean().clamp_min(1e-30);
  return {batch, counterfactual, at::stack(weightings)};
}

std::vector<std::pair<int64_t, int64_t>> patching_slices(const EdgeGraph& graph, const Model& model,
                                                         const Batch& batch) {
  constexpr int64_t most_floats = 1 << 27;  // 512 MiB in fp32
  const ModelOptions& options = model.options();
  // The backward pass of a post-norm model keeps the input of every norm in every reader's replay.
  const int64_t per_reader = options.block.norm_place == NormPlace::post ? std::ssize(graph.sublayers) : 6;
  const int64_t length = batch.targets.size(1), size = batch.targets.size(0);
  const int64_t per_position =
      options.width * (4 * std::ssize(graph.writers) + per_reader * std::ssize(graph.readers)) +
      options.layers * options.block.heads * length + 4 * model.dimensions().outputs;
  const int64_t at_once = std::max<int64_t>(most_floats / per_position / length, 1);
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (int64_t begin = 0; begin < size; begin += at_once) ranges.emplace_back(begin, std::min(begin + at_once, size));
  return ranges;
}

at::Tensor exact_effects(const EdgeGraph& graph, const Model& model, const PatchingData& data,
                         const at::Tensor& wanted) {
  const at::NoGradGuard no_gradients;
  const at::Tensor effects = no_effects(graph, model, data);
  for (const auto& [begin, end] : patching_slices(graph, model, data.batch)) {
    const TracedSlice slice(graph, model, data, begin, end);
    const at::Tensor unpatched = slice.losses(slice.own.outputs), part = effects.slice(1, begin, end);
    slice.patcher.each_edge(slice.own, slice.other, wanted, [&](Edge edge, const at::Tensor& outputs) {
      part.select(2, edge.reader).select(2, edge.writer).copy_(slice.losses(outputs) - unpatched);
    });
  }
  return effects.cpu();
}

at::Tensor attributed_effects(const EdgeGraph& graph, const Model& model, const PatchingData& data, int64_t points) {
  const at::AutoGradMode with_gradients(true);
  const at::Tensor effects = no_effects(graph, model, data);
  for (const auto& [begin, end] : patching_slices(graph, model, data.batch)) {
    const TracedSlice slice(graph, model, data, begin, end);
    const at::Tensor shares = effects[0].slice(0, begin, end).clone().zero_().requires_grad_();
    const auto change = [&](size_t sublayer, const at::Tensor&) {
      return slice.other.written[sublayer].outputs - slice.own.written[sublayer].outputs;
    };
    for (int64_t point = 0; point < points; ++point) {
      const double way = points == 1 ? 0 : (static_cast<double>(point) + 0.5) / static_cast<double>(points);
      const at::Tensor embedding = slice.own.written.front().stream.lerp(slice.other.written.front().stream, way);
      const at::Tensor sums = slice.attributed(slice.patcher.outputs(embedding, {shares, change})).sum(1);
      for (int64_t weighting = 0; weighting < sums.size(0); ++weighting) {
        const at::Tensor slopes = torch::autograd::grad({sums[weighting]}, {shares}, {}, /*retain_graph=*/true).front();
        effects[weighting].slice(0, begin, end).add_(slopes / points);
      }
    }
  }
  return effects.cpu();
}

std::vector<double> faithfulness(const EdgeGraph& graph, const Model& model, const PatchingData& data,
                                 const std::vector<std::vector<Edge>>& circuits) {
  const at::NoGradGuard no_gradients;
  // [whole model then each circuit, sequence]: the loss with all edges patched, minus the model's or circuit's loss.
  const at::Tensor gaps = at::zeros({1 + std::ssize(circuits), data.weightings.size(1)}, at::kDouble);
  for (const auto& [begin, end] : patching_slices(graph, model, data.batch)) {
    const TracedSlice slice(graph, model, data, begin, end);
    const at::Tensor all_patched = slice.losses(slice.other.outputs)[-1];
    for (int64_t index = 0; index < gaps.size(0); ++index) {
      const at::Tensor outputs = index == 0
                                     ? slice.own.outputs
                                     : slice.patcher.outputs(slice.own, slice.other, ~graph.mask(circuits[index - 1]));
      gaps[index].slice(0, begin, end).copy_(all_patched - slice.losses(outputs)[-1]);
    }
  }
  const double error = gaps.size(1) < 2 ? 0 : gaps[0].std().item<double>() / std::sqrt(gaps.size(1));
  const at::Tensor means = gaps.mean(1);
  if (means[0].item<double>() <= 2 * error) return {};
  const at::Tensor shares = means.slice(0, 1) / means[0];
  return {shares.const_data_ptr<double>(), shares.const_data_ptr<double>() + shares.numel()};
}

at::Tensor patch_paths(const EdgeGraph& graph, const Model& model, const Inputs& inputs, const Inputs& counterfactual,
                       const std::vector<Edge>& patched) {
  const at::NoGradGuard no_gradients;
  const EdgePatcher patcher(graph, model, inputs);
  const Trace own = patcher.trace(), other = EdgePatcher(graph, model, counterfactual).trace();
  if (own.outputs.sizes() != other.outputs.sizes()) {
    throw InputError("the counterfactual has ", counterfactual.size(), " sequences of ", counterfactual.length(),
                     ", but the inputs have ", inputs.size(), " of ", inputs.length());
  }
  return patcher.outputs(own, other, graph.mask(patched));
}

}  // namespace abrupt::analysis
