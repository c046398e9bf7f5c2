#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

/// Linear maps with few bits for their weights and inputs, and a low-rank correction in full precision.
/// docs/quantization.md gives the method.
namespace abrupt {

struct QuantizationOptions {
  static constexpr int64_t unquantized = 16;  ///< as a number of bits

  int64_t weight_bits = 4;      ///< 2 to 8, or `unquantized`
  int64_t activation_bits = 4;  ///< likewise
  double rank = 0.1;            ///< of the correction, as a share of a matrix's shorter side, rounded up
  bool rotate = true;
  bool gptq = true;       ///< else each weight is rounded alone
  int64_t rounds = 1;     ///< of fitting the weights and then the paper's correction
  double damping = 0.01;  ///< as a share of the inputs' mean square
  /// The correction takes the inputs' principal directions out before they are rounded. Otherwise, or if they are not
  /// rounded, it is the paper's.
  bool deflate = true;

  /// Whether a correction, if there is one, is by deflation.
  bool deflates() const { return deflate && activation_bits != unquantized; }
};

/// With x the rotated input and q the rounding, the map is `weight` q(x) + `left` `right` x. If it `deflates`,
/// `right` has orthonormal rows, and q rounds x − `right`ᵀ `right` x.
struct QuantizedMatrix {
  QuantizationOptions options;
  at::Tensor weight;  ///< [outputs, inputs], each row whole multiples of its scale
  at::Tensor scales;  ///< [outputs]; undefined if the weights are `unquantized`
  at::Tensor left;    ///< [outputs, rank]; undefined at rank 0
  at::Tensor right;   ///< [rank, inputs]; likewise
  at::Tensor clip;    ///< [1], the share of an input's largest entry at which its levels end

  bool deflates() const { return options.deflates() && right.defined(); }

  /// From [..., inputs] to [..., outputs]. Gradients pass straight through the rounding.
  at::Tensor operator()(const at::Tensor& inputs) const;
};

/// The quantized map that comes nearest to `weight` on `inputs` [token, inputs], in their type and on their device.
/// It deflates only if that comes nearer than the paper's correction.
QuantizedMatrix quantize_matrix(const at::Tensor& weight, const at::Tensor& inputs,
                                const QuantizationOptions& options = {});

}  // namespace abrupt
