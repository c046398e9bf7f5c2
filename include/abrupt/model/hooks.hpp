#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "abrupt/model/inputs.hpp"
#include "abrupt/ops/attention_edit.hpp"

namespace abrupt {

/// Where a hook is being called. A hook that needs only the name can take a `const std::string&` in its place.
struct HookPoint {
  const std::string& name;
  const Inputs& inputs;  ///< of the model's call, on the model's device

  operator const std::string&() const { return name; }
};

/// Returns the activation to go on with, of the same shape. It must not write into the one that it is given.
using HookFunction = std::function<at::Tensor(const at::Tensor& activation, const HookPoint& point)>;

/// Reads or edits activations during one call of a model.
struct Hook {
  /// The name of a hook point, such as `blocks.0.attn.hook_z`. `*` is any text. Matching nothing is an error.
  std::string pattern;
  HookFunction function;
  /// Optional, for a hook on attention's scores or pattern: what `function` does, in the form that keeps a block on the
  /// tuned kernels.
  std::function<AttentionEdit(const Inputs& inputs, int64_t heads, at::ScalarType type)> attention_edit{};
};

/// Hooks on one point run in their order here.
using Hooks = std::vector<Hook>;

/// Recorded activations, by the name of their hook point.
using Activations = std::map<std::string, at::Tensor>;

}  // namespace abrupt
