#pragma once

#include <ATen/core/Tensor.h>

#include "ops/block.hpp"

namespace abrupt::ops {

/// From this many classes on, a readout and its loss are a large share of a step, and run as tuned code
/// where `kernels` asks for that.
constexpr int64_t many_classes = 4096;

/// From states [..., width] to outputs [..., output].
at::Tensor read_out(const at::Tensor& states, const Affine& weights, const Compute& compute);

/// −log softmax(logits)[target], from `logits` [..., class] and `targets` [...].
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets, Kernels kernels);

}  // namespace abrupt::ops
