#include "matrix_completion/entry_distribution.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/fft_irfft.h>
#include <ATen/ops/fft_rfft.h>
#include <ATen/ops/special_modified_bessel_k1.h>

#include <array>
#include <cmath>
#include <numbers>

// An entry is a sum of `rank` products of two factors. The product's distribution has a closed form, and that of the
// sum is its convolution with itself, on a grid. Lengths are in units of the square of the factors' scale.

namespace abrupt {
namespace {

constexpr int64_t cells_a_side = 4096;

/// P(|u v| > x) for positive x.
at::Tensor product_exceeds(const at::Tensor& x, Distribution distribution) {
  if (distribution == Distribution::uniform) {
    const at::Tensor within = x.clamp_max(1);
    return 1 - within * (1 - within.log());
  }
  if (distribution == Distribution::laplace) return 2 * x.sqrt() * at::special_modified_bessel_k1(2 * x.sqrt());
  // In polar coordinates, u v is an exponential variable times the sine of a uniform angle.
  constexpr int64_t angles = 32;
  const at::Tensor sines = ((at::arange(angles, at::kDouble) + 0.5) * (std::numbers::pi / 2 / angles)).sin();
  return (-x.unsqueeze(1) / sines).exp().mean(1);
}

/// The masses of the sum's cells, centred on −`cells_a_side` … `cells_a_side` − 1 times their width.
at::Tensor cell_masses(const MatrixCompletionOptions& options, double width) {
  const at::Tensor beyond =
      product_exceeds((at::arange(cells_a_side, at::kDouble) + 0.5) * width, options.distribution);
  const at::Tensor positive = -beyond.diff() / 2;
  const at::Tensor product = at::cat({1 - beyond.slice(0, 0, 1), positive, beyond.slice(0, -1), positive.flip(0)});
  return at::fft_irfft(at::fft_rfft(product).pow(options.rank)).roll(cells_a_side).clamp_min(0);
}

}  // namespace

std::vector<double> entry_distribution(const MatrixCompletionOptions& options, int64_t largest) {
  const double deviation = std::array{1.0 / 3, 1.0, 2.0}.at(static_cast<size_t>(options.distribution));  // of a product
  const double width = deviation * (6 * std::sqrt(options.rank) + 8) / cells_a_side;
  const at::Tensor masses = cell_masses(options, width);

  // The distribution function half-way between hundredths, linear within a cell.
  const at::Tensor borders = (at::arange(-largest, largest, at::kDouble) + 0.5) / 100 / options.scale / options.scale;
  const at::Tensor places = (borders / width + (cells_a_side + 0.5)).clamp(0, 2 * cells_a_side);
  const at::Tensor cells = places.floor().clamp_max(2 * cells_a_side - 1).to(at::kLong);
  const at::Tensor below = masses.cumsum(0).take(cells) - (cells + 1 - places) * masses.take(cells);
  const at::Tensor probabilities = at::constant_pad_nd(at::constant_pad_nd(below, {1, 0}), {0, 1}, 1).diff();
  return {probabilities.const_data_ptr<double>(), probabilities.const_data_ptr<double>() + probabilities.numel()};
}

}  // namespace abrupt
