#pragma once

#include <ATen/core/Tensor.h>

namespace abrupt::solvers {

/// The column of each row in the permutation of least total cost, for a square matrix, on the CPU.
at::Tensor assignment(const at::Tensor& costs);

}  // namespace abrupt::solvers
