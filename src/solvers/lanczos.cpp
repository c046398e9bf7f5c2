#include "solvers/lanczos.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "abrupt/core/error.hpp"
#include "core/device.hpp"

namespace abrupt::solvers {

at::Tensor Ritz::vector(int64_t index) const { return coordinates.select(1, index).to(basis.options()).matmul(basis); }

bool Ritz::has_converged(int64_t index, double tolerance) const {
  const auto value = values[index].item<double>(), residual = residuals[index].item<double>();
  const auto largest = values.abs().max().item<double>();
  if (residual <= 1e-6 * largest) return true;  // fp32 tells no more
  if (values.numel() < 2 || residual > tolerance * largest) return false;
  const double gap = std::abs(values[index < 0 ? index - 1 : index + 1].item<double>() - value);
  return std::min(residual, residual * residual / gap) <= tolerance / 10 * std::abs(value);
}

Ritz lanczos(const Operator& product, const at::Tensor& start, int64_t steps,
             const std::function<bool(const Ritz&)>& is_done) {
  const int64_t most_bytes = start.is_cpu() ? int64_t{4} << 30 : static_cast<int64_t>(memory_bytes(start.device()) / 4);
  steps = std::min({steps, start.numel(), std::max<int64_t>(most_bytes / static_cast<int64_t>(start.nbytes()), 8)});
  const at::Tensor basis = at::empty({steps, start.numel()}, start.options());
  const at::Tensor tridiagonal = at::zeros({steps, steps}, at::kDouble);
  at::Tensor next = start / start.norm();
  double largest = 0;
  for (int64_t step = 0;; ++step) {
    basis[step].copy_(next);
    const at::Tensor known = basis.narrow(0, 0, step + 1);
    next = product(next);
    for (int pass = 0; pass < 2; ++pass) {  // the second removes what the first one's rounding left
      const at::Tensor overlaps = known.mv(next);
      tridiagonal[step][step].add_(overlaps[step].item<double>());
      next = next - overlaps.matmul(known);
    }
    const auto length = next.norm().item<double>();
    if (!std::isfinite(length)) throw NotFinite("the loss has no finite second derivative at these parameters");
    largest = std::max({largest, length, std::abs(tridiagonal[step][step].item<double>())});

    if (const bool is_last = step + 1 == steps || length <= 1e-7 * largest; is_last || is_done) {
      const auto [values, coordinates] = at::linalg_eigh(tridiagonal.narrow(0, 0, step + 1).narrow(1, 0, step + 1));
      Ritz ritz = {values, coordinates[step].abs() * length, coordinates, known};
      if (is_last || is_done(ritz)) return ritz;
    }
    tridiagonal[step + 1][step].fill_(length);
    next = next / length;
  }
}

}  // namespace abrupt::solvers
