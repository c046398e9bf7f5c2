#include "dynamics/forecast.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace abrupt {
namespace {

/// Each feature's place among the precedents', from −1 to 1.
Eigen::VectorXd ranks_among(std::span<const Precedent> precedents, const std::vector<double>& features) {
  Eigen::VectorXd ranks = Eigen::VectorXd::Zero(std::ssize(features));
  for (const Precedent& other : precedents) {
    for (int64_t i = 0; i < ranks.size(); ++i) {
      ranks[i] += static_cast<int>(features[i] > other.features[i]) - static_cast<int>(features[i] < other.features[i]);
    }
  }
  return ranks / static_cast<double>(precedents.size());
}

struct RankFit {
  Eigen::VectorXd weights;
  double intercept;
};

RankFit fit_ranks(const Eigen::MatrixXd& ranks, const Eigen::VectorXd& outcomes) {
  const auto count = static_cast<double>(outcomes.size());
  const Eigen::RowVectorXd means = ranks.colwise().mean();
  const Eigen::MatrixXd centred = ranks.rowwise() - means;
  const Eigen::VectorXd targets = outcomes.array() - outcomes.mean(), overlaps = centred.transpose() * targets;
  // The squared correlation, less what chance gives. A feature's weight has the square of that as its prior variance.
  const Eigen::ArrayXd spreads = centred.colwise().squaredNorm().transpose().array() * targets.squaredNorm();
  const Eigen::VectorXd scales = (overlaps.array().square() / spreads.max(1e-300) - 1 / count).max(0);
  Eigen::MatrixXd normal = scales.asDiagonal() * centred.transpose() * centred * scales.asDiagonal();
  normal.diagonal().array() += 0.3;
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
  Eigen::MatrixXd ranks(count, std::ssize(features));
  Eigen::VectorXd outcomes(count);
  for (int64_t row = 0; row < count; ++row) {
    ranks.row(row) = ranks_among(precedents, precedents[row].features);
    outcomes[row] = precedents[row].outcome;
  }
  std::vector<double> errors;
  for (int64_t fold = 0; fold < folds; ++fold) {
    const int64_t first = count * fold / folds, end = count * (fold + 1) / folds;
    const auto without_fold = [&](const Eigen::MatrixXd& all) {
      Eigen::MatrixXd rest(first + count - end, all.cols());
      rest.topRows(first) = all.topRows(first);
      rest.bottomRows(count - end) = all.bottomRows(count - end);
      return rest;
    };
    const auto [weights, intercept] = fit_ranks(without_fold(ranks), without_fold(outcomes));
    for (int64_t row = first; row < end; ++row)
      errors.push_back(outcomes[row] - intercept - ranks.row(row).dot(weights));
  }
  std::ranges::sort(errors);
  const auto [weights, intercept] = fit_ranks(ranks, outcomes);
  const double centre = intercept + ranks_among(precedents, features).dot(weights);
  return {centre + quantile_for_new(errors, 0.1),
          centre + quantile_for_new(errors, 0.5),
          centre + quantile_for_new(errors, 0.9),
          {weights.begin(), weights.end()}};
}

}  // namespace abrupt
