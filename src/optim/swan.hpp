#pragma once

#include <ATen/core/Tensor.h>

#include "abrupt/core/compute.hpp"
#include "ops/whitening_options.hpp"

namespace abrupt {

/// What GradNorm does to each row: divide it by its root mean square, centre it first, or nothing.
enum class RowNorm { rms, standardize, none };

struct SwanOptions {
  RowNorm row_norm = RowNorm::rms;
  bool norm_before_transpose = false;  ///< GradNorm takes the rows of a tall matrix too, and not its columns
  bool whiten = true;
  Whitening whitening;
};

/// The directions in which SWAN moves weights: their gradients [count, outputs, inputs], normalised and whitened.
at::Tensor swan_direction(const at::Tensor& gradients, const SwanOptions& options, Kernels kernels);

}  // namespace abrupt
