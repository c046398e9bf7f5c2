#pragma once

#include <ATen/ops/randn.h>

#include "solvers/derivatives.hpp"

namespace abrupt::test {

inline at::Tensor normal_points(int64_t count, int64_t width) {
  return at::randn({count, width}, solvers::generator_of(0, "points", count), at::kDouble);
}

}  // namespace abrupt::test
