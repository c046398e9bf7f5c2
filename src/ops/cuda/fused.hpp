#pragma once

#include "ops/tuned.hpp"

/// Few launches and few passes over memory, from LibTorch's fused operations. Those exist for the CPU too, so all of
/// this can be tested without a GPU.
namespace abrupt::ops::cuda {

/// `ops::block`, with one product for query, key and value, fused attention, and no fp32 between two bf16 products.
at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, Precision precision);

/// `ops::adam_update` for many tensors in one call.
void adam_update(at::TensorList weights, at::TensorList gradients, at::TensorList means, at::TensorList mean_squares,
                 const AdamStep& step);

}  // namespace abrupt::ops::cuda
