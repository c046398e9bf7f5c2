#pragma once

#include <c10/core/Device.h>

#include "abrupt/core/precision.hpp"

namespace abrupt {

/// What runs a model's operations: the fastest code that has passed its tests on the device, the plain LibTorch
/// definitions, or on any device the GPU's code, with this library's own CUDA kernels and graphs where it has them.
enum class Kernels { tuned, reference, fused };

/// Where and how a model computes.
struct Compute {
  c10::Device device = c10::kCPU;
  Precision precision = Precision::fp32;
  Kernels kernels = Kernels::tuned;
  /// Whether the transformer's blocks keep only their inputs for the backward pass, which then computes each again.
  bool recompute = false;
};

}  // namespace abrupt
