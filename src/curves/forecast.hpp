#pragma once

#include <span>
#include <vector>

namespace abrupt {

/// A run that has ended: what could be seen of it at some step, and what came of it.
struct Precedent {
  std::vector<double> features;
  double outcome = 0;
  bool censored = false;  ///< `outcome` is only a lower bound
};

/// An outcome's median and an interval. `median` and `high` are infinite where the precedents cannot bound them.
struct Prediction {
  double low = 0, median = 0, high = 0;
  std::vector<double> weights{};  ///< of each feature, on a common scale
};

/// The fewest outcomes that a prediction learns from.
constexpr size_t least_precedents = 5;

/// Censored ridge regression that leans on each feature as far as it correlates with the outcome. The interval is from
/// the errors that it makes on precedents that are left out of the fit. It holds a share `coverage` of new outcomes, or
/// more where nearly all precedents are censored.
Prediction predict_outcome(std::span<const Precedent> precedents, const std::vector<double>& features,
                           double coverage = 0.8);

}  // namespace abrupt
