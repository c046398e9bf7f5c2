#include "curves/forecast.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>
#include <utility>

namespace abrupt {
namespace {

/// [precedent and then the new run, feature], in the precedents' standard deviations from their mean, up to 3. A
/// feature that is missing or never varies is 0.
Eigen::MatrixXd standardized(std::span<const Precedent> precedents, const std::vector<double>& features) {
  const int64_t count = std::ssize(precedents);
  Eigen::ArrayXXd values(count + 1, std::ssize(features));
  for (int64_t row = 0; row <= count; ++row) {
    values.row(row) = Eigen::ArrayXd::Map((row < count ? precedents[row].features : features).data(), values.cols());
  }
  for (auto column : values.colwise()) {
    const auto known = static_cast<double>(column.head(count).isFinite().count());
    const double mean = column.head(count).isFinite().select(column.head(count), 0).sum() / known;
    column = column.isFinite().select(column - mean, 0);
    const double deviation = std::sqrt(column.head(count).square().sum() / known);
    column = (column / deviation).max(-3).min(3);
    if (!(deviation > 1e-9 * std::abs(mean))) column.setZero();
  }
  return values.matrix();
}

struct LinearFit {
  Eigen::VectorXd weights;
  double intercept;
};

/// The mean and variance of a normal variable, given that it exceeds `bound`.
std::pair<double, double> moments_beyond(double bound, double mean, double deviation) {
  constexpr double farthest = 25;  // deviations, beyond which the tail's mass underflows
  const double z = std::min((bound - mean) / deviation, farthest);
  const double hazard = std::sqrt(2 / std::numbers::pi) * std::exp(-z * z / 2) / std::erfc(z / std::numbers::sqrt2);
  return {std::max(bound, mean + deviation * hazard), deviation * deviation * (1 + hazard * (z - hazard))};
}

/// Tobit regression by expectation-maximization: each round replaces a censored outcome by its distribution under the
/// last fit.
LinearFit fit_outcomes(const Eigen::MatrixXd& scores, const Eigen::VectorXd& outcomes,
                       const Eigen::VectorXd& censored) {
  constexpr int most_rounds = 30;
  constexpr double settled = 1e-3;  // the largest change of an outcome in a round, in deviations of the residuals
  const auto count = static_cast<double>(outcomes.size());
  const Eigen::RowVectorXd means = scores.colwise().mean();
  const Eigen::MatrixXd centred = scores.rowwise() - means, gram = centred.transpose() * centred;
  Eigen::VectorXd expected = outcomes, variances = Eigen::VectorXd::Zero(outcomes.size()), weights;
  for (int round = 0; round < most_rounds; ++round) {
    const Eigen::VectorXd targets = expected.array() - expected.mean(), overlaps = centred.transpose() * targets;
    // The squared correlation, less what chance gives. A weight's prior deviation is the square of that.
    const Eigen::ArrayXd spreads = gram.diagonal().array() * (targets.squaredNorm() + variances.sum());
    const Eigen::VectorXd scales = (overlaps.array().square() / spreads.max(1e-300) - 1 / count).max(0).square();
    Eigen::MatrixXd normal = scales.asDiagonal() * gram * scales.asDiagonal();
    normal.diagonal().array() += 1;
    weights = scales.cwiseProduct(normal.llt().solve(scales.cwiseProduct(overlaps)));

    const Eigen::VectorXd last = expected, fitted = (centred * weights).array() + expected.mean();
    const double deviation = std::max(std::sqrt(((last - fitted).squaredNorm() + variances.sum()) / count), 1e-9);
    for (int64_t row = 0; row < outcomes.size(); ++row) {
      if (censored[row] == 0) continue;
      std::tie(expected[row], variances[row]) = moments_beyond(outcomes[row], fitted[row], deviation);
    }
    if ((expected - last).cwiseAbs().maxCoeff() < settled * deviation) break;
  }
  return {weights, expected.mean() - means.dot(weights)};
}

/// A precedent's outcome less its prediction, and whether that is only a lower bound.
using Residual = std::pair<double, bool>;

/// The value with `share` of new residuals below it, or infinity if that lies among the censored ones. This is the
/// Kaplan–Meier estimate with the new one at risk too: without censoring, the k-th of n has k / (n + 1) below it.
double quantile_for_new(const std::vector<Residual>& sorted, double share) {
  double below = 0, last = NAN;
  for (size_t i = 0; i < sorted.size(); ++i) {
    const auto [value, censored] = sorted[i];
    if (censored) continue;
    const double next = below + (1 - below) / static_cast<double>(sorted.size() + 1 - i);
    if (next >= share - 1e-12) return below == 0 ? value : std::lerp(last, value, (share - below) / (next - below));
    below = next;
    last = value;
  }
  return sorted.back().second ? INFINITY : last;
}

/// Of each precedent, under a fit that has not seen it, in rising order.
std::vector<Residual> held_out_residuals(const Eigen::MatrixXd& scores, const Eigen::VectorXd& outcomes,
                                         const Eigen::VectorXd& censored) {
  constexpr int64_t most_folds = 64;
  const int64_t count = outcomes.size(), folds = std::min(count, most_folds);
  std::vector<Residual> residuals;
  for (int64_t fold = 0; fold < folds; ++fold) {
    const int64_t first = count * fold / folds, end = count * (fold + 1) / folds;
    const auto without_fold = [&](const Eigen::MatrixXd& all) {
      Eigen::MatrixXd rest(first + count - end, all.cols());
      rest.topRows(first) = all.topRows(first);
      rest.bottomRows(count - end) = all.bottomRows(count - end);
      return rest;
    };
    const auto [weights, intercept] =
        fit_outcomes(without_fold(scores), without_fold(outcomes), without_fold(censored));
    for (int64_t row = first; row < end; ++row)
      residuals.emplace_back(outcomes[row] - intercept - scores.row(row).dot(weights), censored[row] != 0);
  }
  std::ranges::sort(residuals);
  return residuals;
}

}  // namespace

Prediction predict_outcome(std::span<const Precedent> precedents, const std::vector<double>& features,
                           double coverage) {
  const int64_t count = std::ssize(precedents);
  Eigen::VectorXd outcomes(count), censored(count);
  for (int64_t row = 0; row < count; ++row) {
    outcomes[row] = precedents[row].outcome;
    censored[row] = precedents[row].censored ? 1 : 0;
  }
  const int64_t bounds = std::ranges::count(precedents, true, &Precedent::censored);
  Prediction prediction = {.weights = std::vector<double>(features.size())};
  double centre = 0;
  std::vector<Residual> residuals;
  if (std::cmp_less(count - bounds, least_precedents)) {  // too few outcomes to weigh features by
    for (const Precedent& precedent : precedents) residuals.emplace_back(precedent.outcome, precedent.censored);
    std::ranges::sort(residuals);
  } else {
    const Eigen::MatrixXd all_scores = standardized(precedents, features), scores = all_scores.topRows(count);
    const auto [weights, intercept] = fit_outcomes(scores, outcomes, censored);
    centre = intercept + all_scores.row(count).dot(weights);
    residuals = held_out_residuals(scores, outcomes, censored);
    prediction.weights.assign(weights.begin(), weights.end());
  }

  // Beyond the longest that any precedent was followed, nothing shows that an outcome comes at all.
  const double horizon = bounds > 0 ? outcomes.maxCoeff() : INFINITY;
  const auto bounded_quantile = [&](double share) {
    const double value = centre + quantile_for_new(residuals, share);
    return value <= horizon && 2 * bounds <= count ? value : INFINITY;
  };
  prediction.median = bounded_quantile(0.5);
  prediction.high = bounded_quantile((1 + coverage) / 2);
  // An interval without an upper end has all of its misses below it.
  const double misses_below = std::isinf(prediction.high) ? 1 - coverage : (1 - coverage) / 2;
  prediction.low = centre + std::min(quantile_for_new(residuals, misses_below), residuals.back().first);
  // A lower bound may pass the horizon, unless the fit rests on the few earliest outcomes.
  if (3 * (count - bounds) < count) prediction.low = std::min(prediction.low, horizon);
  return prediction;
}

}  // namespace abrupt
