#include "abrupt/solvers/robust_regression.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/logspace.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <numbers>

#include "abrupt/core/random.hpp"
#include "methods/regression/shrinkage_path.hpp"
#include "solvers/arguments.hpp"

namespace abrupt {
namespace {

using solvers::ShrinkagePath;

/// Xᵀ X from its upper triangle, which nearly halves the arithmetic.
at::Tensor gram_of(const at::Tensor& x) {
  constexpr int64_t band = 128;
  const at::Tensor gram = x.new_zeros({x.size(1), x.size(1)});
  for (int64_t first = 0; first < x.size(1); first += band)
    gram.slice(0, first, first + band).slice(1, first).addmm_(x.slice(1, first, first + band).t(), x.slice(1, first));
  return gram.triu() + gram.triu(1).t();
}

/// Examples less their means, and their second moments.
struct CenteredData {
  CenteredData(const at::Tensor& given_features, const at::Tensor& given_targets) {
    const at::Tensor x = solvers::checked(given_features, 2, "the features").to(at::kCPU, at::kDouble);
    const at::Tensor y = solvers::checked(given_targets, 1, "the targets").to(at::kCPU, at::kDouble);
    constexpr int64_t most_features = 10'000;
    if (x.size(0) != y.size(0)) throw InputError("there are ", y.size(0), " targets for ", x.size(0), " examples");
    if (x.size(0) < 2) throw InputError("a regression needs 2 examples or more");
    if (x.size(1) > most_features) throw InputError(x.size(1), " features are past the limit of ", most_features);
    features = x - x[0];  // which leaves a constant feature at exactly 0
    const at::Tensor shift = features.mean(0);
    features -= shift;
    feature_means = x[0] + shift;
    target_mean = y.mean();
    targets = y - target_mean;
    covariance = gram_of(features) / x.size(0);
    cross = features.t().mv(targets) / x.size(0);
    if (!(covariance.trace() + targets.dot(targets)).isfinite().item<bool>())
      throw InputError("the numbers are too large to square; change their units");
    const at::Tensor variances = covariance.diagonal();
    variances.mul_(1 + 1e-12).masked_fill_(variances == 0, 1);  // for features that others determine
  }

  at::Tensor features, targets, feature_means, target_mean, covariance, cross;
};

/// As `ShrinkagePath` takes it.
at::Tensor dual_of(const RegressionOptions& options, const at::Tensor& covariance) {
  if (!(options.radius >= 0 && std::isfinite(options.radius)))
    throw InputError("the radius is ", options.radius, ", but must be 0 or more");
  if (options.metric.defined() && options.attack != Attack::mahalanobis)
    throw InputError("a metric was given, but only the attack mahalanobis has one");
  if (options.attack == Attack::linf) return {};
  if (options.attack == Attack::l2) return at::eye(covariance.size(0), covariance.options());
  if (!options.metric.defined()) return covariance;
  const at::Tensor metric = solvers::checked(options.metric, 2, "the metric").to(covariance.options());
  if (metric.sizes() != covariance.sizes())
    throw InputError("the metric has shape ", metric.sizes(), ", but there are ", covariance.size(0), " features");
  const auto [lower, failure] = at::linalg_cholesky_ex(metric);
  if (failure.item<int>() != 0 || !metric.allclose(metric.t(), 1e-4, 1e-6 * metric.max().item<double>()))
    throw InputError("the metric must be symmetric and positive definite");
  return lower.cholesky_inverse();
}

double adversarial_risk(const at::Tensor& residuals, const at::Tensor& weights, const at::Tensor& dual, double radius) {
  return (residuals.abs() + radius * solvers::dual_norm(weights, dual)).square().mean().item<double>();
}

RobustFit fit_of(const at::Tensor& weights, const CenteredData& data, const at::Tensor& dual, double radius) {
  const at::Tensor residuals = data.features.mv(weights) - data.targets;
  return {weights, (data.target_mean - data.feature_means.dot(weights)).item<double>(),
          residuals.square().mean().item<double>(), adversarial_risk(residuals, weights, dual, radius)};
}

RobustFit in_two_stages(const CenteredData& data, const at::Tensor& dual, double radius) {
  const ShrinkagePath path(data.covariance, data.cross, dual);
  RobustFit plain = fit_of(path.least_squares(), data, dual, radius);
  if (radius == 0) return plain;
  // Where √(noise + excess) + radius × norm stops falling.
  const auto rising = [&](const auto& point) { return point.slope - radius * std::sqrt(plain.risk + point.excess); };
  return fit_of(path.root_of(rising).weights, data, dual, radius);
}

/// Descent on the features × `basis`. Its iterates have a closed form, so a late one costs no more than an early one.
RobustFit stopped_early(const CenteredData& data, const at::Tensor& basis, const at::Tensor& dual,
                        const RegressionOptions& options) {
  const int64_t count = data.targets.size(0);
  if (count < 5) throw InputError("descent needs 5 examples or more, to hold some out, but there are ", count);
  const at::Tensor order = at::tensor(Random(options.seed, "regress/held_out").permutation(count));
  const at::Tensor held = order.slice(0, 0, count / 5), kept = order.slice(0, count / 5);
  const CenteredData fitted(data.features.index_select(0, kept), data.targets.index_select(0, kept));
  const at::Tensor features = data.features.index_select(0, held) - fitted.feature_means;
  const at::Tensor targets = data.targets.index_select(0, held) - fitted.target_mean;

  const auto [values, vectors] = at::linalg_eigh(basis.t().mm(fitted.covariance).mm(basis));
  const at::Tensor rates = values.clamp_min(1e-15 * values.max()), directions = basis.mm(vectors);
  const at::Tensor goal = directions.t().mv(fitted.cross) / rates;
  // A hundredth of the largest stable step follows the gradient flow closely, on which the guarantee rests.
  const at::Tensor decay = (-0.01 * rates / rates.max()).log1p();
  at::Tensor best = goal.new_zeros(goal.sizes());
  double least = targets.square().mean().item<double>(), best_steps = 0;
  for (const at::Tensor& steps : at::logspace(0, 16, 161, 10, goal.options()).round().unbind()) {
    const at::Tensor weights = directions.mv(-(decay * steps).expm1() * goal);
    const double risk = adversarial_risk(features.mv(weights) - targets, weights, dual, options.radius);
    if (risk >= least) continue;
    std::tie(best, least, best_steps) = std::tuple(weights, risk, steps.item<double>());
  }
  RobustFit fit = fit_of(best.masked_fill(data.cross == 0, 0), data, dual, options.radius);
  fit.steps = best_steps;
  return fit;
}

}  // namespace

RobustFit regress(const at::Tensor& features, const at::Tensor& targets, const RegressionOptions& options) {
  using enum RegressionOptions::Method;
  const CenteredData data(features, targets);
  const at::Tensor dual = dual_of(options, data.covariance);
  if (options.method == two_stage) return in_two_stages(data, dual, options.radius);
  if (options.method == early_stopping)
    return stopped_early(data, at::eye(features.size(1), data.cross.options()), dual, options);
  if (!dual.defined()) throw InputError("gd_plus descends in the attack's metric, and linf has none; use two_stage");
  return stopped_early(data, std::get<0>(at::linalg_cholesky_ex(dual)).inverse().t(), dual, options);
}

std::vector<RobustFit> trade_off(const at::Tensor& features, const at::Tensor& targets,
                                 const RegressionOptions& options, int64_t count) {
  if (count < 2 || count > 1000) throw InputError("a trade-off has 2 to 1000 fits, not ", count);
  const CenteredData data(features, targets);
  const at::Tensor dual = dual_of(options, data.covariance);
  const ShrinkagePath path(data.covariance, data.cross, dual);
  const double radius = options.radius;
  std::vector<RobustFit> fits = {fit_of(path.least_squares(), data, dual, radius)};
  // Where error² + harm² + 2 c error harm, the adversarial risk of Gaussian residuals, stops falling.
  const auto rising = [&](const ShrinkagePath::Point& point) {
    const double error = std::sqrt(fits[0].risk + point.excess), harm = radius * point.norm,
                 c = std::sqrt(2 / std::numbers::pi);
    return point.slope * (error + c * harm) - radius * error * (harm + c * error);
  };
  const double most = path.root_of(rising).excess;
  for (int64_t index = 1; index < count; ++index) {
    const double allowed = most * std::pow(static_cast<double>(index) / static_cast<double>(count - 1), 2);
    const auto point = path.root_of([&](const auto& candidate) { return candidate.excess - allowed; });
    fits.push_back(fit_of(point.weights, data, dual, radius));
  }
  return fits;
}

}  // namespace abrupt
