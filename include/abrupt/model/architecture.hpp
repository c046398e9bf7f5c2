#pragma once

#include <map>
#include <string>
#include <vector>

#include "abrupt/core/compute.hpp"
#include "abrupt/core/json.hpp"
#include "abrupt/model/hooks.hpp"
#include "abrupt/model/options.hpp"
#include "abrupt/model/parameter.hpp"

namespace abrupt {

/// Tensors by the names of their parameters.
using Weights = std::map<std::string, at::Tensor>;

class Model;

/// The hooks of one call, by the points that they match.
class ActiveHooks {
 public:
  using PointTest = std::function<bool(const std::string& point)>;

  ActiveHooks(const Model& model, const Hooks& hooks, const Inputs& inputs);

  /// Hands an activation to the hooks on a point, and returns the one to go on with.
  at::Tensor operator()(const std::string& point, at::Tensor activation) const;

  /// Whether any hooked point passes `test`. Fused code asks this before it hides points.
  bool any(const PointTest& test) const;

  /// The hooks on the points that pass `test` as one edit, or nothing unless each has an `attention_edit`.
  std::optional<AttentionEdit> as_attention_edit(const PointTest& test, int64_t heads, at::ScalarType type) const;

  /// The points that have a hook.
  std::vector<std::string> points() const;
  const Inputs& inputs() const { return inputs_; }

 private:
  std::multimap<std::string, const Hook*> by_point_;
  const Inputs& inputs_;
};

/// What the library can use of a model's sizes, mostly to bound its memory. 0 stands for one that is not known.
struct ModelSizes {
  int64_t layers = 0, width = 0, mlp_width = 0, heads = 0, head_width = 0;
  std::optional<int64_t> positions{};         ///< the longest sequence; the task's if empty
  std::optional<int64_t> attention_window{};  ///< how many keys a query sees at most
  std::optional<int64_t> key_heads{};         ///< `heads` if empty
};

/// What a model computes, apart from its weights. Derive from it to bring a model of your own. It keeps no state
/// between calls but its `stored_buffers`, and draws random numbers only from `Inputs::training`: that is what lets a
/// run resume exactly.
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

  /// Likewise, those that checkpoints hold, such as a batch norm's statistics. Each model gets a copy of its own, which
  /// `forward` may write into in training.
  virtual Weights stored_buffers() const { return {}; }
  virtual void initialize_buffer(const std::string& /*name*/, const at::Tensor& /*value*/, uint64_t /*seed*/) const {}

  /// Changes when the code of `forward` does, for a model that is not part of the program. Analyses are then made anew.
  virtual std::string code_version() const { return ""; }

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

  virtual ModelSizes model_sizes() const { return {}; }

  /// Resets any entries that the model holds fixed, in a parameter that has got its values from elsewhere.
  virtual void constrain(const Parameter& /*parameter*/) const {}

  /// Each token's embedding, [vocabulary, width], for the analysis `embeddings`. Undefined if there are none.
  virtual at::Tensor token_embeddings(const Weights& /*weights*/) const { return {}; }

  /// Whether the token embedding is also the readout's matrix.
  virtual bool has_tied_readout() const { return false; }

  /// The state at the last of the `state_points`, after any final norm.
  virtual at::Tensor normalize_last_state(const at::Tensor& state, const Weights& /*weights*/) const { return state; }

  /// The points from which `forward_from` can go on, one a layer. Given those and the width, ablations skip the layers
  /// below an edit.
  virtual std::vector<std::string> entry_points() const { return {}; }
  virtual at::Tensor forward_from(int64_t entry_point, at::Tensor state, const Weights& weights,
                                  const at::Tensor& attention_mask, const ActiveHooks& hook,
                                  const Compute& compute) const;

  /// The name of the code that trains it, which run.json records. `has_mask`: whether the inputs have an attention
  /// mask.
  virtual std::string training_kernels(const Compute& /*compute*/, bool /*has_mask*/) const { return "reference"; }

  /// Whatever else run.json should record of that code, since it decides how a step rounds.
  virtual Json kernel_details(const Compute& /*compute*/, bool /*has_mask*/) const { return Json::object(); }

  /// The bytes that it keeps for the backward pass of that many sequences, or a lower bound.
  virtual double activation_bytes(int64_t /*sequences*/, int64_t /*positions*/, const Compute& /*compute*/) const {
    return 0;
  }

  /// The options of the transformer whose parameters have the same names, shapes and meaning, or null. What rewrites
  /// weights needs them: export, growth, quantization, and the matching of units.
  virtual const ModelOptions* weight_layout() const { return nullptr; }
};

}  // namespace abrupt
