#include "ops/whitening.hpp"

#include <ATen/TensorOperators.h>

#include <array>
#include <cmath>
#include <limits>

namespace abrupt {
namespace {

/// Polar Express shrinks its input by this much in each step, so that rounding cannot push a value out of range.
constexpr double polar_safety = 1.01;

/// From Amsel, Persson, Musco and Gower, arXiv 2505.16932.
Polynomial polar_express(size_t step) {
  constexpr std::array<Polynomial, 7> first = {{{8.287212, -23.595887, 17.300387},
                                                {4.107059, -2.947850, 0.544843},
                                                {3.948691, -2.908902, 0.551819},
                                                {3.318420, -2.488488, 0.510049},
                                                {2.300652, -1.668904, 0.418807},
                                                {1.891301, -1.267996, 0.376804},
                                                {1.875001, -1.250002, 0.375000}}};
  if (step >= first.size()) return {1.875, -1.25, 0.375};
  const auto& [linear, cubic, quintic] = first.at(step);
  return {linear / polar_safety, cubic / std::pow(polar_safety, 3), quintic / std::pow(polar_safety, 5)};
}

}  // namespace

std::vector<Polynomial> polynomials(const Whitening& options) {
  const size_t count = options.method == WhiteningMethod::diagonal ? 1 : options.iterations;
  std::vector<Polynomial> steps(count, {3 * options.beta, -options.beta, 0});
  for (size_t step = 0; step < count; ++step) {
    if (options.method == WhiteningMethod::quintic) steps[step] = {3.4445, -4.7750, 2.0315};
    if (options.method == WhiteningMethod::polar_express) steps[step] = polar_express(step);
  }
  return steps;
}

double starting_norm(const Whitening& options) {
  return options.method == WhiteningMethod::polar_express ? 1 / polar_safety : 1;
}

}  // namespace abrupt

namespace abrupt::ops {

at::Tensor plain_rows_to_unit_rms(const at::Tensor& values) {
  constexpr double tiny = std::numeric_limits<float>::min();
  const at::Tensor bounded = values / values.abs().amax(-1, true).clamp_min(tiny);  // so that squares stay in range
  return bounded / bounded.square().mean(-1, true).sqrt().clamp_min(tiny);
}

at::Tensor plain_balance(const at::Tensor& matrices, int64_t iterations, Kernels kernels) {
  at::Tensor balanced = matrices;
  for (int64_t i = 0; i < iterations; ++i) {
    balanced = rows_to_unit_rms(balanced, kernels);  // first, so that the squares are in range
    balanced.mul_(balanced.square().mean(-2, true).clamp_min_(std::numeric_limits<float>::min()).rsqrt_());
  }
  return balanced;
}

/// From X = G / ‖G‖, Y = X Xᵀ and Z = I, Newton–Schulz repeats T = β (3I − Z Y), Y ← Y T, Z ← T Z, and gives Z X.
///
/// This carries Z X and the like factor of Y in place of Z and Y. The arithmetic is the same, but rounding gives the
/// Y of a rank-deficient gradient negative eigenvalues, which the iteration would blow up.
at::Tensor plain_whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels) {
  const int64_t rows = matrices.size(-2), columns = matrices.size(-1);
  at::Tensor of_z = matrices_to_unit_rms(matrices, kernels).reshape({-1, rows, columns}) /
                    (std::sqrt(rows * columns) / starting_norm(options));
  // With diagonals in place of Y and Z, each iteration but the last takes the length of each row through the cubic.
  for (int64_t i = 1; options.method == WhiteningMethod::diagonal && i < options.iterations; ++i) {
    of_z = of_z * (options.beta * (3 - of_z.square().sum(-1, true)));
  }
  if (product_precision(options) == Precision::bf16) of_z = of_z.to(at::kBFloat16);
  at::Tensor of_y = of_z;
  for (const Polynomial& step : polynomials(options)) {
    const auto times_t = [&](const at::Tensor& factor) {
      const at::Tensor z_y = of_z.bmm(of_y.mT());
      if (step.quintic == 0) return factor.baddbmm(z_y, factor, step.linear, step.cubic);
      return factor.baddbmm(z_y.baddbmm(z_y, z_y, step.cubic, step.quintic), factor, step.linear);
    };
    of_y = times_t(of_y);
    of_z = options.sequential ? times_t(of_z) : of_y;
  }
  return of_z.type_as(matrices).view(matrices.sizes());
}

}  // namespace abrupt::ops
