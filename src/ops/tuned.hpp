#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "ops/block.hpp"

namespace abrupt::ops {

// Each operation here runs as tuned code where `kernels` asks for that and tuned code exists for the device, the
// precision and the form. Otherwise it runs its plain definition.

/// What runs a block of this form: "reference", "fused", or the instruction set of the tuned code.
std::string block_kernels(const BlockForm& form, const Compute& compute);

at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, const Compute& compute);

struct AdamStep {
  double learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  int64_t count = 1;  ///< of updates, this one included
};

/// One step of Adam, in place on the weight and on both moments.
void adam_update(const at::Tensor& weight, const at::Tensor& gradient, const at::Tensor& mean,
                 const at::Tensor& mean_square, const AdamStep& step, Kernels kernels);

}  // namespace abrupt::ops
