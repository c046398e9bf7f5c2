#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

namespace abrupt {

/// The part of the model that a parameter belongs to.
enum class Component { attention, mlp, token_embedding, position_embedding, readout, norms };
enum class Role { matrix, embedding, vector };

/// The names of the components, in the order of `Component`.
const std::vector<std::string>& component_names();

struct Parameter {
  std::string name;
  Component component = Component::norms;
  Role role = Role::vector;
  std::optional<int64_t> layer{};  ///< its block, if it is in one
  at::Tensor value{};

  /// Whether `selector` is the name of its component, or a pattern of its own name in which `*` is any text.
  bool matches(const std::string& selector) const;
};

/// A parameter without its value, so that a model can be sized and checked before any memory is taken.
struct PlannedParameter {
  Parameter parameter;
  std::vector<int64_t> shape;
};

}  // namespace abrupt
