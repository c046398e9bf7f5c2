#pragma once

#include <ATen/core/Tensor.h>

#include "abrupt/core/compute.hpp"
#include "ops/whitening_options.hpp"

namespace abrupt::ops {

/// Scales each row to a root mean square of 1, from any scale that fp32 can hold. Zeros stay zeros.
at::Tensor rows_to_unit_rms(const at::Tensor& values, Kernels kernels);

/// The same for each matrix of a stack, as a whole.
at::Tensor matrices_to_unit_rms(const at::Tensor& matrices, Kernels kernels);

/// Approaches (G Gᵀ)^(−1/2) G for each G of a stack of wide matrices.
at::Tensor whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels);

/// Scales the rows of each matrix to a root mean square of 1, then its columns, and repeats that.
at::Tensor balance(const at::Tensor& matrices, int64_t iterations, Kernels kernels);

/// The transpose of each matrix, contiguous.
at::Tensor transposed(const at::Tensor& matrices, Kernels kernels);

// The definitions.

at::Tensor plain_rows_to_unit_rms(const at::Tensor& values);
at::Tensor plain_balance(const at::Tensor& matrices, int64_t iterations, Kernels kernels);
at::Tensor plain_whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels);

}  // namespace abrupt::ops
