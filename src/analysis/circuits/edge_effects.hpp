#pragma once

#include "abrupt/tasks/task.hpp"
#include "analysis/circuits/edge_graph.hpp"

namespace abrupt::analysis {

/// A patched edge carries what it carries on the counterfactual, and the loss is against the batch's own targets.
struct PatchingData {
  Batch batch, counterfactual;
  /// [weighting, batch, position]: each target's share in a loss. The mean over the sequences of their sums is 1.
  at::Tensor weightings;
};

/// With the weighting of the batch's loss, and after it that of `group`, unless that is empty.
PatchingData patching_data(const Batch& batch, const Batch& counterfactual, const std::string& group = "");

/// The sequences that one pass with a stream for each reader takes at once, as ranges.
std::vector<std::pair<int64_t, int64_t>> patching_slices(const EdgeGraph& graph, const Model& model,
                                                         const Batch& batch);

// The next two give the rise in each sequence's loss when one edge alone is patched: [weighting, batch, reader,
// writer].

/// Of the edges in `wanted`, which is bool [reader, writer].
at::Tensor exact_effects(const EdgeGraph& graph, const Model& model, const PatchingData& data,
                         const at::Tensor& wanted);

/// The change of each edge times the loss's gradient at its reader. That gradient is the mean over `points` embeddings
/// between the batch's and the counterfactual's; with one point, it is the batch's own. A squared error has little
/// gradient where it is small, so the linear measure −output · (target − counterfactual target) stands in for it.
at::Tensor attributed_effects(const EdgeGraph& graph, const Model& model, const PatchingData& data, int64_t points);

/// For each circuit, the share of the loss between the counterfactual and the batch that it recovers when all other
/// edges are patched, in the last weighting. Empty if that gap is within two standard errors of 0.
std::vector<double> faithfulness(const EdgeGraph& graph, const Model& model, const PatchingData& data,
                                 const std::vector<std::vector<Edge>>& circuits);

/// The model's outputs with the edges `patched`, and no gradients.
at::Tensor patch_paths(const EdgeGraph& graph, const Model& model, const Inputs& inputs, const Inputs& counterfactual,
                       const std::vector<Edge>& patched);

}  // namespace abrupt::analysis
