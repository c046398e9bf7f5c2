#pragma once

#include <ATen/ops/empty.h>

#include <algorithm>

#include "abrupt/core/random.hpp"

// Tensors in fp64 on the CPU, drawn entry by entry in row-major order.

namespace abrupt {

inline at::Tensor normal_tensor(at::IntArrayRef shape, Random& random) {
  at::Tensor tensor = at::empty(shape, at::kDouble);
  std::generate_n(tensor.data_ptr<double>(), tensor.numel(), [&] { return random.normal(); });
  return tensor;
}

inline at::Tensor uniform_tensor(at::IntArrayRef shape, double low, double high, Random& random) {
  at::Tensor tensor = at::empty(shape, at::kDouble);
  std::generate_n(tensor.data_ptr<double>(), tensor.numel(), [&] { return low + (high - low) * random.uniform(); });
  return tensor;
}

}  // namespace abrupt
