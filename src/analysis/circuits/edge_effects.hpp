#pragma once

#include "abrupt/tasks/task.hpp"
#include "analysis/circuits/edge_graph.hpp"

namespace abrupt::analysis {

/// A patched edge carries its activation from the counterfactual input. The loss uses the batch's own targets.
struct PatchingData {
  Batch batch, counterfactual;
  /// [weighting, batch, position]: each target's weight in a loss. A sequence's weights sum to 1 on average.
  at::Tensor weightings;
};

/// Weighting 0 is the batch's own loss weights. If a `group` is named, weighting 1 selects the group's targets.
PatchingData patching_data(const Batch& batch, const Batch& counterfactual, const std::string& group = "");

/// Splits the batch into [begin, end) ranges of sequences, to bound the memory of a pass with one stream per reader.
std::vector<std::pair<int64_t, int64_t>> patching_slices(const EdgeGraph& graph, const Model& model,
                                                         const Batch& batch);

// The next two give the rise in each sequence's loss when one edge alone is patched: [weighting, batch, reader,
// writer].

/// Patches each edge of `wanted`, bool [reader, writer], in turn. The other edges get 0.
at::Tensor exact_effects(const EdgeGraph& graph, const Model& model, const PatchingData& data,
                         const at::Tensor& wanted);

/// The change of each edge times the loss's gradient at its reader. That gradient is the mean over `points` embeddings
/// between the batch's and the counterfactual's; with one point, it is the batch's own. A squared error has little
/// gradient where it is small, so the linear measure −output · (target − counterfactual target) stands in for it.
at::Tensor attributed_effects(const EdgeGraph& graph, const Model& model, const PatchingData& data, int64_t points);

/// For each circuit, the fraction of the loss gap between the counterfactual and the batch that it recovers when all
/// other edges are patched, in the last weighting. Empty unless the gap is more than two standard errors above 0.
std::vector<double> faithfulness(const EdgeGraph& graph, const Model& model, const PatchingData& data,
                                 const std::vector<std::vector<Edge>>& circuits);

/// The model's outputs with the edges `patched`, and no gradients.
at::Tensor patch_paths(const EdgeGraph& graph, const Model& model, const Inputs& inputs, const Inputs& counterfactual,
                       const std::vector<Edge>& patched);

}  // namespace abrupt::analysis
