#include "methods/regression/shrinkage_path.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_cholesky.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "abrupt/core/error.hpp"

namespace abrupt::solvers {
namespace {

/// Unlike an eigendecomposition, this loses nothing where the features' units differ by many powers of ten.
at::Tensor solve_positive(const at::Tensor& matrix, const at::Tensor& vector) {
  const at::Tensor lower = at::linalg_cholesky(matrix);
  const at::Tensor half = at::linalg_solve_triangular(lower, vector.unsqueeze(1), /*upper=*/false);
  return at::linalg_solve_triangular(lower.t(), half, /*upper=*/true).squeeze(1);
}

/// Coordinate descent on the lasso, in place. Returns whether it has settled.
bool sweep_coordinates(const at::Tensor& covariance, const at::Tensor& cross, double penalty,
                       const at::Tensor& weights) {
  constexpr int sweeps = 10;
  const int64_t size = weights.size(0);
  const at::Tensor unexplained = cross - covariance.mv(weights);
  const double settled = 1e-22 * (cross.square() / covariance.diagonal()).max().item<double>();
  double *weight = weights.data_ptr<double>(), *left = unexplained.data_ptr<double>();
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    double largest = 0;
    for (int64_t j = 0; j < size; ++j) {
      const double* row = covariance.const_data_ptr<double>() + j * size;
      const double pull = left[j] + row[j] * weight[j];
      const double next = std::copysign(std::max(std::abs(pull) - penalty, 0.0), pull) / row[j];
      const double change = next - weight[j];
      if (change == 0) continue;
      weight[j] = next;
      for (int64_t i = 0; i < size; ++i) left[i] -= change * row[i];
      largest = std::max(largest, change * change * row[j]);
    }
    if (largest <= settled) return true;
  }
  return false;
}

/// Moves to the lasso's exact solution for the weights' present signs. Weights that would change sign are set to 0: all
/// at once if that lowers the objective most, and else the first that reaches 0 on the way.
void solve_on_support(const at::Tensor& covariance, const at::Tensor& cross, double penalty,
                      const at::Tensor& weights) {
  for (at::Tensor support; (support = weights.nonzero().flatten()).numel() > 0;) {
    const at::Tensor now = weights.index_select(0, support),
                     support_covariance = covariance.index_select(0, support).index_select(1, support),
                     shrunk_cross = cross.index_select(0, support) - penalty * now.sign();
    const at::Tensor goal = solve_positive(support_covariance, shrunk_cross), keeps_sign = goal * now > 0;
    const at::Tensor reach = (now / (now - goal)).masked_fill(keeps_sign, 2);
    const double share = std::min(reach.min().item<double>(), 1.0);
    const at::Tensor all_dropped = goal * keeps_sign,
                     first_dropped = now.lerp(goal, share).masked_fill(reach <= share, 0);
    const auto objective = [&](const at::Tensor& point) {
      return point.dot(support_covariance.mv(point) / 2 - shrunk_cross).item<double>();
    };
    weights.index_copy_(0, support, objective(all_dropped) < objective(first_dropped) ? all_dropped : first_dropped);
    if (share == 1) return;
  }
}

/// Coordinate descent finds the support, and the exact steps save it from crawling among correlated features.
at::Tensor lasso(const at::Tensor& covariance, const at::Tensor& cross, double penalty, const at::Tensor& start) {
  constexpr int most_rounds = 1000;
  at::Tensor weights = start.clone(), signs;
  for (int round = 0; round < most_rounds; ++round) {
    if (sweep_coordinates(covariance, cross, penalty, weights)) return weights;
    solve_on_support(covariance, cross, penalty, weights);
    if (signs.defined() && signs.equal(weights.sign())) return weights;  // only rounding keeps it from settling
    signs = weights.sign();
  }
  throw Error("the lasso has not converged after ", most_rounds, " rounds");
}

}  // namespace

at::Tensor dual_norm(const at::Tensor& weights, const at::Tensor& dual) {
  return dual.defined() ? (weights.matmul(dual) * weights).sum(-1).clamp_min(0).sqrt() : weights.abs().sum(-1);
}

ShrinkagePath::ShrinkagePath(at::Tensor covariance, at::Tensor cross, at::Tensor dual)
    : covariance_(std::move(covariance)),
      cross_(std::move(cross)),
      dual_(std::move(dual)),
      least_squares_(solve_positive(covariance_, cross_)) {}

double ShrinkagePath::excess_of(const at::Tensor& weights) const {
  const at::Tensor apart = weights - least_squares_;
  return std::max(apart.dot(covariance_.mv(apart)).item<double>(), 0.0);
}

ShrinkagePath::Point ShrinkagePath::at_penalty(double penalty, const at::Tensor& start) const {
  const at::Tensor weights = dual_.defined() ? solve_positive(covariance_.add(dual_, penalty), cross_)
                                             : lasso(covariance_, cross_, penalty, start);
  const auto norm = dual_norm(weights, dual_).item<double>();
  return {weights, excess_of(weights), norm, dual_.defined() ? penalty * norm : penalty};
}

ShrinkagePath::Point ShrinkagePath::root_of(const std::function<double(const Point&)>& rising) const {
  const at::Tensor zeros = cross_.new_zeros(cross_.sizes());
  Point found = {zeros, excess_of(zeros), 0, 0};
  if (found.excess == 0) return found;

  // The penalties at which the features begin and cease to count.
  const at::Tensor scales = dual_.defined() ? covariance_.diagonal() / dual_.diagonal() : cross_.abs();
  // Bisection in the logarithm, and once the bracket is narrow, regula falsi in its Illinois form.
  std::array ends = {std::log(1e-14 * scales.masked_select(scales > 0).min().item<double>()),
                     std::log((dual_.defined() ? 1e10 : 1) * scales.max().item<double>())};
  std::array<double, 2> values = {NAN, NAN};
  at::Tensor last = least_squares_;
  for (int moved = -1; ends[1] - ends[0] > 1e-7;) {
    const double guess = values[0] / (values[0] - values[1]);
    const double middle = std::lerp(ends[0], ends[1], ends[1] - ends[0] < 2 && guess > 0 && guess < 1 ? guess : 0.5);
    const Point point = at_penalty(std::exp(middle), last);
    const double value = rising(point);
    const int side = value >= 0 ? 1 : 0;
    if (std::exchange(moved, side) == side) values[1 - side] /= 2;
    ends[side] = middle;
    values[side] = value;
    last = point.weights;
    if (side == 1) found = point;
  }
  return found;
}

}  // namespace abrupt::solvers
