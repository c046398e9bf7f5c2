#pragma once

#include "abrupt/core/fields.hpp"
#include "abrupt/methods/quantization/matrix.hpp"

namespace abrupt::solvers {

void read_quantization(Fields& fields, QuantizationOptions& options);

/// Refuses options that are out of range.
Json to_json(QuantizationOptions options);

/// Of the correction of a matrix with these sides.
int64_t correction_rank(at::IntArrayRef sides, const QuantizationOptions& options);

/// The second moments of some inputs and of their roundings, from which any matrix that reads them is quantized, with a
/// correction of the given rank.
class Calibration {
 public:
  /// `slices` are [token, inputs]. The first one chooses the clipping.
  Calibration(const std::vector<at::Tensor>& slices, int64_t rank, const QuantizationOptions& options);

  QuantizedMatrix quantize(const at::Tensor& weight) const;

 private:
  /// The input that is rounded: rotated, and without its part along `principal_`.
  at::Tensor prepared(const at::Tensor& inputs) const;
  void add_moments(const at::Tensor& inputs);
  /// Damps the moments and factors them.
  void factor();
  /// The best correction's two factors, for a residual whose columns weigh as `root` `root`ᵀ says.
  std::pair<at::Tensor, at::Tensor> correction(const at::Tensor& residual, const at::Tensor& root) const;

  QuantizationOptions options_;
  int64_t fitted_rank_;   // of the paper's correction, which is fitted to what the rounding loses; 0 under deflation
  at::Tensor principal_;  // [rank, inputs], under deflation
  at::Tensor clip_;
  at::Tensor xx_, xy_, yy_;  // sums, with x an input and y its rounding
  at::Tensor x_from_y_, y_from_x_, x_root_, lost_root_, gptq_factor_;
};

}  // namespace abrupt::solvers
