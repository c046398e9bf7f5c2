#pragma once

#include <map>
#include <string>
#include <vector>

#include "abrupt/core/compute.hpp"
#include "abrupt/model/hooks.hpp"
#include "abrupt/model/parameter.hpp"

namespace abrupt {

/// Tensors by the names of their parameters.
using Weights = std::map<std::string, at::Tensor>;

class Model;

/// The hooks of one call, by the points that they match.
class ActiveHooks {
 public:
  ActiveHooks(const Model& model, const Hooks& hooks, const Inputs& inputs);

  /// Hands an activation to the hooks on a point, and returns the one to go on with.
  at::Tensor operator()(const std::string& point, at::Tensor activation) const;

  /// Whether any hooked point passes `test`. Fused code asks this before it hides points.
  bool any(const std::function<bool(const std::string& point)>& test) const;

 private:
  std::multimap<std::string, const Hook*> by_point_;
  const Inputs& inputs_;
};

/// What a model computes, apart from its weights. Derive from it to bring a model of your own. It keeps no state
/// between calls and draws no random numbers in `forward`: that is what lets a run resume exactly.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// In the order in which `forward` uses them. Matrix rules such as Muon take the matrices that have a `layer`.
  virtual std::vector<PlannedParameter> parameters() const = 0;

  /// From inputs to outputs [batch, position, output]. The inputs are on the device of `weights`, and their features
  /// have the weights' type.
  virtual at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                             const Compute& compute) const = 0;

  /// Gives a parameter its first value, in place. By default a matrix [outputs, inputs] is normal with variance
  /// 1 / inputs, an embedding is standard normal, a norm's `weight` is 1, and any other vector is 0.
  virtual void initialize(const Parameter& parameter, uint64_t seed) const;

  /// Tensors that `forward` needs on the device and that are not trained. It finds them among its `weights`.
  virtual Weights buffers() const { return {}; }

  /// The points that `forward` hooks, in order. An activation's first two axes are batch and position, but for those
  /// of `blocks.L.attn.hook_pattern` and `hook_attn_scores`, [batch, head, query, key].
  virtual std::vector<std::string> hook_points() const { return {}; }

  /// More points, which a pattern reaches only if it matches none of the `hook_points`.
  virtual std::vector<std::string> detailed_hook_points() const { return {}; }

  /// The points of the hidden states, [batch, position, width], which `probes` and `geometry` read.
  virtual std::vector<std::string> state_points() const { return hook_points(); }

  /// The points at which `patching` swaps activations, one a layer.
  virtual std::vector<std::string> patch_points() const { return state_points(); }

  /// Whether no output depends on a later position.
  virtual bool is_causal() const { return false; }
};

}  // namespace abrupt
