#pragma once

#include "abrupt/core/fields.hpp"
#include "abrupt/methods/quantization/matrix.hpp"

namespace abrupt::solvers {

void read_quantization(Fields& fields, QuantizationOptions& options);

/// Refuses options that are out of range.
Json to_json(QuantizationOptions options);

/// Of the correction of a matrix with these sides.
int64_t correction_rank(at::IntArrayRef sides, const QuantizationOptions& options);

/// The second moments of some inputs and of their roundings, from which any matrix that reads them is quantized.
class Calibration {
 public:
  explicit Calibration(const QuantizationOptions& options) : options_(options) {}

  /// [token, inputs]. The first call chooses the clipping.
  void add(const at::Tensor& inputs);

  /// Call it after the last `add`.
  QuantizedMatrix quantize(const at::Tensor& weight);

 private:
  /// Damps the moments and factors them, once.
  void factor();
  /// The best correction's two factors, for a residual whose columns weigh as `root` `root`ᵀ says.
  std::pair<at::Tensor, at::Tensor> correction(const at::Tensor& residual, const at::Tensor& root) const;

  QuantizationOptions options_;
  at::Tensor clip_;
  at::Tensor xx_, xy_, yy_;  // sums, with x an input and y its rounding
  at::Tensor x_from_y_, y_from_x_, x_root_, lost_root_, gptq_factor_;
};

}  // namespace abrupt::solvers
