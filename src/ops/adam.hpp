#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "abrupt/core/compute.hpp"
#include "ops/adam_rates.hpp"

namespace abrupt::ops {

struct AdamStep {
  double learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  int64_t count = 1;  ///< of updates, this one included
};

struct AdamTensors {
  at::Tensor weight, gradient, mean, mean_square;
};

/// One step of Adam, in place on each weight and on both of its moments.
void adam_update(std::span<const AdamTensors> parameters, const AdamStep& step, Kernels kernels);

void plain_adam_update(std::span<const AdamTensors> parameters, const AdamStep& step);

// For back ends whose kernels know only pointers.

/// Whether all four are contiguous fp32 of one shape, on one device.
bool is_dense_fp32(const AdamTensors& tensors);

AdamRates rates_of(const AdamStep& step);

/// Also tells autograd that the weight changes, so that it refuses a graph made with the old values.
AdamArrays arrays_to_update(const AdamTensors& tensors);

}  // namespace abrupt::ops
