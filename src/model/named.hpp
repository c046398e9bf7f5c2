#pragma once

#include "abrupt/model/architecture.hpp"
#include "ops/block.hpp"

// From the names of weights and hook points to what operations take.

namespace abrupt {

/// The weight and the bias under a name; what the model lacks is undefined.
inline ops::Affine affine(const Weights& weights, const std::string& name) {
  const auto value = [&](const std::string& full_name) {
    const auto found = weights.find(full_name);
    return found != weights.end() ? found->second : at::Tensor();
  };
  return {value(name + ".weight"), value(name + ".bias")};
}

/// Sees the points whose names begin with `prefix`.
inline ops::Tap tap_of(const ActiveHooks& hook, const std::string& prefix = "") {
  return [&hook, prefix](std::string_view point, const at::Tensor& activation) {
    return hook(prefix + std::string(point), activation);
  };
}

/// Whether a point is of the block with this prefix, and neither its `input` nor its `output`.
inline ActiveHooks::PointTest inside_block(const std::string& prefix, const std::string& input,
                                           const std::string& output) {
  return [=](const std::string& point) { return point.starts_with(prefix) && point != input && point != output; };
}

}  // namespace abrupt
