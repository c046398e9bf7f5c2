#include "analysis/mechanisms/robust_ridge.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/logspace.h>

#include <cmath>
#include <numbers>

namespace abrupt::solvers {

at::Tensor survived_radius(const at::Tensor& errors, const at::Tensor& products, const at::Tensor& norms,
                           const at::Tensor& limit) {
  const at::Tensor room = (limit - errors).clamp_min(0);
  return (room / (products + (products.square() + norms * room).sqrt())).nan_to_num(0, 0);
}

/// Every robust optimum under an l2 attack is a ridge fit, so it looks along those.
at::Tensor most_robust_weights(const at::Tensor& covariance, const at::Tensor& cross, const at::Tensor& variances,
                               const std::vector<int64_t>& widths) {
  if (!covariance.isfinite().all().item<bool>()) return cross * NAN;
  const auto [values, vectors] = at::linalg_eigh(covariance);
  const at::Tensor along = vectors.t().mm(cross);
  const at::Tensor penalties = at::logspace(-8, 1, 91, 10, values.options()) * values.max();
  const at::Tensor gains = (values + penalties.unsqueeze(1)).reciprocal();  // [penalty, direction]
  const at::Tensor norms = gains.square().mm(along.square());
  const at::Tensor errors = (variances - (gains * (2 - gains * values)).mm(along.square())).clamp_min(0);
  const at::Tensor products = (errors * norms * (2 / std::numbers::pi)).sqrt();

  std::vector<at::Tensor> best;
  int64_t first = 0;
  for (const int64_t width : widths) {
    const auto sum = [&](const at::Tensor& each) { return each.narrow(-1, first, width).sum(-1); };
    const at::Tensor radii =
        survived_radius(sum(errors), sum(products), sum(norms), (sum(variances) + sum(errors[0])) / 2);
    best.push_back(gains[radii.argmax().item<int64_t>()].unsqueeze(1) * along.narrow(1, first, width));
    first += width;
  }
  return vectors.mm(at::cat(best, 1));
}

}  // namespace abrupt::solvers
