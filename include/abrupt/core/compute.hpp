#pragma once

#include <c10/core/Device.h>

namespace abrupt {

/// The precision of matrix products. Weights, sums and the loss are always fp32.
enum class Precision { fp32, bf16 };

/// Whether operations run as tuned code, as their plain LibTorch definitions, or as tuned code that has not yet passed
/// its tests on the hardware that it is meant for.
enum class Kernels { tuned, reference, experimental };

/// Where and how a model computes.
struct Compute {
  c10::Device device = c10::kCPU;
  Precision precision = Precision::fp32;
  Kernels kernels = Kernels::tuned;
};

}  // namespace abrupt
