#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "abrupt/model/inputs.hpp"

namespace abrupt {

/// Reads or edits activations during one call of a model.
struct Hook {
  /// The name of a hook point, such as `blocks.0.attn.hook_z`. `*` is any text. Matching nothing is an error.
  std::string pattern;
  /// Returns the activation to go on with, of the same shape. It must not write into the one that it is given.
  std::function<at::Tensor(const at::Tensor& activation, const std::string& name)> function;
  /// If given, a model calls this in place of `function`. It also sees the inputs of the call, on the model's device.
  std::function<at::Tensor(const at::Tensor& activation, const std::string& name, const Inputs& inputs)> with_inputs{};
};

/// Hooks on one point run in their order here.
using Hooks = std::vector<Hook>;

/// Recorded activations, by the name of their hook point.
using Activations = std::map<std::string, at::Tensor>;

}  // namespace abrupt
