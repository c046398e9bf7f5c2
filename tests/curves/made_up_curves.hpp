#pragma once

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "abrupt/curves/drops.hpp"

namespace abrupt::made_up {

/// A row every 10 steps.
inline Curve rows(std::vector<double> values) {
  Curve curve{"loss", {}, std::move(values)};
  for (size_t row = 0; row < curve.values.size(); ++row) curve.steps.push_back(10 * static_cast<int64_t>(row));
  return curve;
}

template <class Function>
Curve sampled(int64_t last, int64_t every, Function function) {
  Curve curve{"loss", {}, {}};
  for (int64_t step = 0; step <= last; step += every) {
    curve.steps.push_back(step);
    curve.values.push_back(function(static_cast<double>(step)));
  }
  return curve;
}

inline double logistic(double step, double middle, double width) { return 1 / (1 + std::exp((step - middle) / width)); }

}  // namespace abrupt::made_up
