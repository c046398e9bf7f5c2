#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

// A row of `bits` bits has the levels −2^(bits − 1) … 2^(bits − 1) − 1, times its scale.

namespace abrupt::solvers {

/// Turns the last axis by an orthogonal map that spreads each entry over all: random signs, then a Hadamard transform,
/// and Hartley's for the factor of the size that is no power of two. It is part of the stored format.
at::Tensor rotated(const at::Tensor& values);

/// Each row rounded to levels that end at `clip` times its largest magnitude.
at::Tensor rounded_rows(const at::Tensor& values, const at::Tensor& clip, int64_t bits);

/// The `clip`, [1], under which rounding the rows of `values` changes them least.
at::Tensor best_clip(const at::Tensor& values, int64_t bits);

struct RoundedWeight {
  at::Tensor weight;
  at::Tensor scales;  ///< of the rows; each is exact in fp32
};

RoundedWeight round_to_nearest(const at::Tensor& weight, int64_t bits);

/// Rounds one column at a time, and lets the later ones make up for it. `factor` is upper triangular, and
/// `factor`ᵀ `factor` is the inverse of the inputs' second moment.
RoundedWeight gptq(const at::Tensor& weight, const at::Tensor& factor, int64_t bits);

}  // namespace abrupt::solvers
