#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/ones.h>

#include "abrupt/model/model.hpp"

namespace abrupt {

/// How far a model's attention reaches, whatever its inputs.
struct Reach {
  bool causal = false;
  std::optional<int64_t> window{};
};

inline Reach reach_of(const Model& model) {
  return {model.architecture().is_causal(), model.architecture().model_sizes().attention_window};
}

/// What each query may see, bool [batch or 1, 1, query, key], under the `attention_mask` of some inputs, which may be
/// undefined. A query that could see nothing, such as padding before a causal sequence, sees itself.
inline at::Tensor visible_keys(const at::Tensor& mask, const Reach& reach, int64_t length, c10::Device device) {
  at::Tensor visible = at::ones({1, 1, length, length}, at::TensorOptions(device).dtype(at::kBool));
  if (reach.causal) visible = visible.tril();
  if (reach.window) visible = visible.triu(1 - *reach.window);
  if (!mask.defined()) return visible;
  visible = visible & mask.to(device).reshape({mask.size(0), 1, -1, length});
  return visible | (at::eye(length, visible.options()) & ~visible.any(-1, true));
}

/// The attention pattern that is flat over those keys.
inline at::Tensor flat_pattern(const at::Tensor& visible, at::ScalarType type = at::kFloat) {
  const at::Tensor weights = visible.to(type);
  return weights / weights.sum(-1, true);
}

}  // namespace abrupt
