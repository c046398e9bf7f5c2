#pragma once

#include <span>
#include <vector>

namespace abrupt {

/// A run that has ended: what could be seen of it at some step, and what came of it.
struct Precedent {
  std::vector<double> features;
  double outcome = 0;
};

struct Prediction {
  double low = 0, median = 0, high = 0;  ///< the outcome's 10%, 50% and 90% points
  std::vector<double> weights{};         ///< of each feature, on a common scale
};

/// Ridge regression that leans on each feature as far as it correlates with the outcome. The interval
/// is from the errors that it makes on precedents that are left out of the fit. It needs at least 5.
Prediction predict_outcome(std::span<const Precedent> precedents, const std::vector<double>& features);

}  // namespace abrupt
