#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "curves/trend.hpp"

// A trend's levels never rise, so a rise that outlasts what came before it erases that from them. These functions find
// such rises in the medians, so that the curve before them can be judged by itself.

namespace abrupt {

/// A rise of a trend's medians.
struct Setback {
  size_t onset = 0;  ///< the last knot before the rise
  double low = 0;    ///< the lowest median before it
  double mark = 0;   ///< the median that the curve passes after the onset
  double high = 0;
  bool is_abrupt = false;  ///< as a spike is, and the hump of grokking is not
};

/// The rise from which the curve has not recovered by its end, if that undoes a drop or much of its training.
std::optional<Setback> divergence_of(const Trend& trend);

/// The drops of a trend, with those that a long spike has erased from its levels, and without the spike's end.
std::vector<Drop> drops_around_spike(const Curve& curve, const Trend& trend);

}  // namespace abrupt
