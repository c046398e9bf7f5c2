#include "ops/whitening.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>
#include <limits>

namespace abrupt::ops {

at::Tensor plain_rows_to_unit_rms(const at::Tensor& values) {
  constexpr double tiny = std::numeric_limits<float>::min();
  const at::Tensor bounded = values / values.abs().amax(-1, true).clamp_min(tiny);  // so that squares stay in range
  return bounded / bounded.square().mean(-1, true).sqrt().clamp_min(tiny);
}

/// From X = G / ‖G‖, Y = X Xᵀ and Z = I, repeats T = β (3I − Z Y), Y ← Y T, Z ← T Z, and gives Z X.
///
/// This carries Z X and the like factor of Y in place of Z and Y. The arithmetic is the same, but rounding gives the
/// Y of a rank-deficient gradient negative eigenvalues, which the iteration would blow up.
at::Tensor plain_whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels) {
  const int64_t rows = matrices.size(-2), columns = matrices.size(-1);
  at::Tensor of_z = matrices_to_unit_rms(matrices, kernels).reshape({-1, rows, columns}) / std::sqrt(rows * columns);
  at::Tensor of_y = of_z;
  const auto times_t = [&](const at::Tensor& factor) {
    return factor.baddbmm(of_z.bmm(of_y.mT()), factor, 3 * options.beta, -options.beta);
  };
  for (int64_t i = 0; i < options.iterations; ++i) {
    of_y = times_t(of_y);
    of_z = options.sequential ? times_t(of_z) : of_y;
  }
  return of_z.view(matrices.sizes());
}

}  // namespace abrupt::ops
