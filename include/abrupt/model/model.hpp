#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include "abrupt/model/architecture.hpp"
#include "abrupt/model/options.hpp"

namespace abrupt {

/// An architecture with its weights. Copies share their weights, as tensors do; `clone` makes weights of its own.
class Model {
 public:
  /// The built-in transformer. Its weights are all zero, until `initialize` or the caller fills them.
  Model(ModelOptions options, Dimensions dimensions, Compute compute = {});

  /// The same for any architecture.
  static Model of(std::shared_ptr<const Architecture> architecture, Dimensions dimensions, Compute compute = {});

  /// Draws first weights. Each parameter has a stream of its own, by name, so other parameters do not change it.
  void initialize(uint64_t seed);

  /// From inputs on any device to outputs [batch, position, output] on the model's.
  at::Tensor forward(const Inputs& inputs, const Hooks& hooks = {}) const;

  /// The same from the `state` at one of the architecture's `entry_points`, or with their number from the last state.
  at::Tensor forward_from(int64_t entry_point, const at::Tensor& state, const Inputs& inputs,
                          const Hooks& hooks = {}) const;

  /// The hook points that match `pattern`, in the order in which they run. Matching nothing is an error.
  std::vector<std::string> hook_names(const std::string& pattern = "*") const;

  const std::vector<Parameter>& parameters() const { return parameters_; }
  const Parameter& parameter(const std::string& name) const;

  /// The parameters' own tensors, not copies.
  Weights weights() const;
  /// Those and the stored buffers: all that a checkpoint holds of the model.
  Weights stored_tensors() const;

  /// The model at other weights or stored buffers, some or all. It computes with those very tensors, so gradients flow
  /// into them. For fp64 give all of them, and for that or a second derivative ask for the `reference` kernels.
  Model with_weights(const Weights& weights, Compute compute) const;
  Model with_weights(const Weights& weights) const { return with_weights(weights, compute_); }

  /// A copy with fp32 weights of its own that need no gradients, which computes as `compute` says.
  Model clone(Compute compute) const;
  Model clone() const { return clone(compute_); }

  /// The model with hooks that are part of it, such as the interventions that it was trained under. They replace any
  /// that it had, act in every call before that call's own hooks, and stay with `with_weights` and `clone`.
  Model with_permanent_hooks(Hooks hooks) const;
  const Hooks& permanent_hooks() const { return permanent_hooks_; }
  /// The same weights with no permanent hooks.
  Model bare() const { return with_permanent_hooks({}); }

  const Architecture& architecture() const { return *architecture_; }
  const Dimensions& dimensions() const { return dimensions_; }
  const Compute& compute() const { return compute_; }

  /// The architecture's `weight_layout`, with the preset applied, and `mlp_width` and `positions` filled in. Refuses a
  /// model that has none.
  const ModelOptions& options() const;
  /// Each token's embedding, [vocabulary, width]. Refuses a model that has none.
  at::Tensor token_embeddings() const;
  bool has_token_embeddings() const { return architecture_->token_embeddings(tensors_).defined(); }

 private:
  Model() = default;

  std::shared_ptr<const Architecture> architecture_;
  Dimensions dimensions_;
  Compute compute_;
  std::vector<Parameter> parameters_;
  std::vector<std::string> stored_buffers_;
  Weights tensors_;  // those of the parameters, and the buffers
  Hooks permanent_hooks_;
};

}  // namespace abrupt
