#include "curves/bends.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace abrupt {
namespace {

enum class Side { above, below };

/// How far the knot `index` lies above the chord from `first` to `last`.
double bulge(const Trend& trend, size_t first, size_t index, size_t last) {
  const Knot &left = trend[first], &knot = trend[index], &right = trend[last];
  return knot.level - std::lerp(left.level, right.level, (knot.time - left.time) / (right.time - left.time));
}

/// The stretches in which the trend leaves its convex hull on one `side`, each with its farthest knot.
std::vector<Bend> hull_gaps(const Trend& trend, size_t first, size_t last, Side side) {
  const double sign = side == Side::above ? 1 : -1;
  std::vector<size_t> hull;
  for (size_t index = first; index <= last; ++index) {
    while (hull.size() > 1 && sign * bulge(trend, hull[hull.size() - 2], hull.back(), index) < 0) hull.pop_back();
    hull.push_back(index);
  }
  std::vector<Bend> found;
  for (size_t edge = 1; edge < hull.size(); ++edge) {
    const size_t left = hull[edge - 1], right = hull[edge];
    if (right - left < 2) continue;
    const auto distance = [&](size_t index) { return -sign * bulge(trend, left, index, right); };
    found.push_back({left, std::ranges::max(std::views::iota(left + 1, right), {}, distance), right});
  }
  return found;
}

}  // namespace

std::vector<Bend> bends_between(const Trend& trend, size_t first, size_t last) {
  return hull_gaps(trend, first, last, Side::below);
}

std::vector<Bend> rests_within(const Trend& trend, const Bend& bend) {
  return hull_gaps(trend, bend.first, bend.last, Side::above);
}

double depth(const Trend& trend, const Bend& bend) {
  return std::abs(bulge(trend, bend.first, bend.corner, bend.last));
}

}  // namespace abrupt
