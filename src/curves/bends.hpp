#pragma once

#include <cstddef>
#include <vector>

#include "curves/trend.hpp"

namespace abrupt {

/// Knots between which a trend lies above its chord: it is slow up to the corner, and fast after it.
struct Bend {
  size_t first = 0;
  size_t corner = 0;
  size_t last = 0;
};

/// The bends under which the lower convex hull of the knots `first` to `last` passes. A smooth decay has none.
std::vector<Bend> bends_between(const Trend& trend, size_t first, size_t last);

/// The rests within a bend: the stretches below its upper convex hull, each with its deepest knot as the corner.
std::vector<Bend> rests_within(const Trend& trend, const Bend& bend);

/// The distance of the corner from the chord.
double depth(const Trend& trend, const Bend& bend);

}  // namespace abrupt
