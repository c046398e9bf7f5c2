#include "dynamics/forecast.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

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

LinearFit fit_outcomes(const Eigen::MatrixXd& scores, const Eigen::VectorXd& outcomes) {
  const auto count = static_cast<double>(outcomes.size());
  const Eigen::RowVectorXd means = scores.colwise().mean();
  const Eigen::MatrixXd centred = scores.rowwise() - means;
  const Eigen::VectorXd targets = outcomes.array() - outcomes.mean(), overlaps = centred.transpose() * targets;
  // The squared correlation, less what chance gives. A weight's prior deviation is the square of that.
  const Eigen::ArrayXd spreads = centred.colwise().squaredNorm().transpose().array() * targets.squaredNorm();
  const Eigen::VectorXd scales = (overlaps.array().square() / spreads.max(1e-300) - 1 / count).max(0).square();
  Eigen::MatrixXd normal = scales.asDiagonal() * centred.transpose() * centred * scales.asDiagonal();
  normal.diagonal().array() += 1;
  const Eigen::VectorXd weights = scales.cwiseProduct(normal.ldlt().solve(scales.cwiseProduct(overlaps)));
  return {weights, outcomes.mean() - means.dot(weights)};
}

/// Of n sorted values, the k-th has a share of k / (n + 1) of new ones below it.
double quantile_for_new(const std::vector<double>& sorted, double share) {
  const auto count = static_cast<double>(sorted.size());
  const double place = std::clamp(share * (count + 1) - 1, 0.0, count - 1);
  return std::lerp(sorted[static_cast<size_t>(place)], sorted[static_cast<size_t>(std::ceil(place))],
                   place - std::floor(place));
}

}  // namespace

Prediction predict_outcome(std::span<const Precedent> precedents, const std::vector<double>& features) {
  constexpr int64_t most_folds = 64;
  const int64_t count = std::ssize(precedents), folds = std::min(count, most_folds);
  const Eigen::MatrixXd all_scores = standardized(precedents, features), scores = all_scores.topRows(count);
  Eigen::VectorXd outcomes(count);
  for (int64_t row = 0; row < count; ++row) outcomes[row] = precedents[row].outcome;
  std::vector<double> errors;
  for (int64_t fold = 0; fold < folds; ++fold) {
    const int64_t first = count * fold / folds, end = count * (fold + 1) / folds;
    const auto without_fold = [&](const Eigen::MatrixXd& all) {
      Eigen::MatrixXd rest(first + count - end, all.cols());
      rest.topRows(first) = all.topRows(first);
      rest.bottomRows(count - end) = all.bottomRows(count - end);
      return rest;
    };
    const auto [weights, intercept] = fit_outcomes(without_fold(scores), without_fold(outcomes));
    for (int64_t row = first; row < end; ++row)
      errors.push_back(outcomes[row] - intercept - scores.row(row).dot(weights));
  }
  std::ranges::sort(errors);
  const auto [weights, intercept] = fit_outcomes(scores, outcomes);
  const double centre = intercept + all_scores.row(count).dot(weights);
  return {centre + quantile_for_new(errors, 0.1),
          centre + quantile_for_new(errors, 0.5),
          centre + quantile_for_new(errors, 0.9),
          {weights.begin(), weights.end()}};
}

}  // namespace abrupt
