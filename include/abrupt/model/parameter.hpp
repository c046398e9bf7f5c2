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

/// How a parameter of attention divides among the heads of its block.
struct HeadSlices {
  int64_t axis = 0;
  int64_t count = 1;  ///< of equal slices; fewer than `heads` where neighbouring heads share keys and values
  int64_t heads = 1;
};

struct Parameter {
  std::string name;
  Component component = Component::norms;
  Role role = Role::vector;
  std::optional<int64_t> layer{};  ///< its block, if it is in one
  at::Tensor value{};
  std::optional<HeadSlices> head_slices{};  ///< if it has them, single heads can be frozen and borrowed
  std::vector<std::string> aliases{};       ///< the other names of a tied parameter

  /// Whether `selector` is the name of its component, or a pattern of its own name in which `*` is any text.
  bool matches(const std::string& selector) const;
};

/// A parameter without its value, so that a model can be sized and checked before any memory is taken.
struct PlannedParameter {
  Parameter parameter;
  std::vector<int64_t> shape;
};

}  // namespace abrupt
