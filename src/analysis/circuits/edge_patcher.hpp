#pragma once

#include <array>

#include "analysis/circuits/edge_graph.hpp"
#include "ops/block.hpp"

namespace abrupt::analysis {

/// What one sublayer did in a pass. Residual streams and what is added to them are [batch, copy, position, width].
struct Written {
  at::Tensor outputs;                 ///< one entry on the copy axis per writer
  at::Tensor total;                   ///< their sum, with attention's output bias
  at::Tensor stream;                  ///< the residual stream after adding `total`, and after any post-norm
  std::array<at::Tensor, 3> heads{};  ///< attention's queries, keys and values
};

struct Trace {
  std::vector<Written> written;  ///< by sublayer, without the readout
  at::Tensor outputs{};          ///< of the model
};

/// Patched edges: a reader gets each writer's own output plus a share of the writer's change.
struct EdgePatch {
  at::Tensor shares;  ///< [batch or 1, reader, writer]
  /// The changes of a sublayer's writers, given their outputs in this pass.
  std::function<at::Tensor(size_t sublayer, const at::Tensor& outputs)> change;
};

/// Runs a model on some inputs, with a residual stream for each reader.
///
/// The stream of a post-norm model is not a sum of the writers' outputs. So a reader's stream is a replay of the skip
/// path, x ← norm(x + a sublayer's outputs), in which each writer's output is patched or not as its edge is. In a
/// pre-norm model the replay is the usual sum. The graph and the model must outlive the patcher.
class EdgePatcher {
 public:
  EdgePatcher(const EdgeGraph& graph, const Model& model, const Inputs& inputs);
  EdgePatcher(const EdgePatcher&) = delete;
  EdgePatcher& operator=(const EdgePatcher&) = delete;

  /// With no edge patched, and no gradients.
  Trace trace() const;

  /// The model's outputs from an `embedding`, which is the first stream. Gradients flow into the shares.
  at::Tensor outputs(const at::Tensor& embedding, const EdgePatch& patch) const;
  /// The model's outputs when the edges of `patched`, bool [reader, writer], carry their activations from `other`.
  at::Tensor outputs(const Trace& own, const Trace& other, const at::Tensor& patched) const;

  /// Calls `visit` with the model's outputs when one edge alone carries its activation from `other`, for each edge of
  /// `wanted`. Only what comes after the reader is computed, and one pass of attention serves all of a layer's heads.
  void each_edge(const Trace& own, const Trace& other, const at::Tensor& wanted,
                 const std::function<void(Edge edge, const at::Tensor& outputs)>& visit) const;

  /// What the readout reads, as a sum over the writers and, last, all biases. Every norm keeps the divisor of `own`.
  at::Tensor parts_of_last_state(const Trace& own) const;

 private:
  Trace run(const at::Tensor& embedding, const EdgePatch* patch) const;
  /// The stream after a sublayer has added `total` to it.
  at::Tensor advance(const at::Tensor& stream, size_t sublayer, const at::Tensor& total) const;
  /// The model's outputs when a sublayer adds `total` in place of what it added in `own`.
  at::Tensor go_on(const Trace& own, size_t sublayer, const at::Tensor& total) const;
  void patch_readers(const Trace& own, size_t sublayer, int64_t writer, const at::Tensor& stream,
                     const at::Tensor& wanted,
                     const std::function<void(Edge edge, const at::Tensor& outputs)>& visit) const;

  const ops::Affine& norm_of(const Sublayer& sublayer) const;
  at::Tensor as_read(const Sublayer& sublayer, const at::Tensor& streams) const;
  /// Queries (`input` 0), keys (1) or values (2), [batch, position, head, head width], from one stream or one per head.
  at::Tensor project(const Sublayer& sublayer, int input, const at::Tensor& normalized) const;
  at::Tensor head_results(const Sublayer& sublayer, const std::array<at::Tensor, 3>& heads) const;
  at::Tensor mlp_result(const Sublayer& sublayer, const at::Tensor& stream) const;
  ops::BlockCall call_of(const Sublayer& sublayer) const;

  const EdgeGraph& graph_;
  const Model& model_;
  const BlockForm& form_;
  Inputs inputs_;
  ActiveHooks permanent_hooks_;
  at::Tensor mask_;
  std::vector<ops::BlockWeights> blocks_;  // with keys and values for each query head
};

}  // namespace abrupt::analysis
