#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/ones.h>

namespace abrupt {

/// What each query may see, bool [batch or 1, 1, query, key], under the `attention_mask` of some inputs, which may be
/// undefined. A query that could see nothing, such as padding before a causal sequence, sees itself.
inline at::Tensor visible_keys(const at::Tensor& mask, bool causal, int64_t length, c10::Device device) {
  at::Tensor visible = at::ones({1, 1, length, length}, at::TensorOptions(device).dtype(at::kBool));
  if (causal) visible = visible.tril();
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
