#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

#include "curves/trend.hpp"

namespace abrupt {

/// A drop on a trend: its bend, with all of its plateau and its tail.
struct Fall {
  size_t plateau = 0;  ///< the knot at which the plateau begins
  size_t corner = 0;   ///< the knot between the plateau and the fall
  size_t knee = 0;     ///< the knot at which the steep part of the fall ends
  double before = 0;
  double after = 0;

  double height() const { return before - after; }
  /// The level that is this fraction of the way down.
  double level(double fraction) const { return std::lerp(before, after, fraction); }
};

/// The drops of a trend, in order.
std::vector<Fall> falls_of(const Trend& trend);

/// A fall in the steps and values of the trend's curve.
Drop to_drop(const Curve& curve, const Trend& trend, const Fall& fall);

}  // namespace abrupt
