#include "abrupt/dynamics/drops.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "abrupt/core/error.hpp"
#include "dynamics/bends.hpp"
#include "dynamics/trend.hpp"

namespace abrupt {
namespace {

/// A bend with all of its plateau and its tail. Places are knots of the trend.
struct Fall {
  size_t plateau = 0;
  size_t corner = 0;
  double before = 0;
  double after = 0;

  double height() const { return before - after; }
  /// The level that is this share of the way down.
  double level(double share) const { return std::lerp(before, after, share); }
};

void check(const Curve& curve) {
  constexpr int64_t step_limit = int64_t{1} << 52;  // a double holds the differences exactly
  if (curve.steps.size() != curve.values.size()) {
    throw InputError("the curve of ", curve.metric, " has ", curve.steps.size(), " steps but ", curve.values.size(),
                     " values");
  }
  for (size_t row = 0; row < curve.steps.size(); ++row) {
    if (!std::isfinite(curve.values[row])) {
      throw InputError(curve.metric, " is ", curve.values[row], " at step ", curve.steps[row], "; it must be finite");
    }
    if (curve.steps[row] > step_limit || curve.steps[row] < -step_limit) {
      throw InputError("step ", curve.steps[row], " of ", curve.metric, " is beyond ", step_limit);
    }
    if (row > 0 && curve.steps[row] <= curve.steps[row - 1]) {
      throw InputError("the steps of ", curve.metric, " must increase, but ", curve.steps[row], " follows ",
                       curve.steps[row - 1]);
    }
  }
}

/// Follows a bend until as long again would add no more than 4% to it, beyond the plateau's own slope. It stays
/// between the knots `first` and `last`, where the drop before it ends and the next one has its plateau.
Fall follow(const Trend& trend, const Bend& bend, size_t first, size_t last) {
  const Knot& corner = trend[bend.corner];
  const double window = (corner.time - trend[bend.first].time) / 2;
  const double middle = trend.level_at(corner.time - window);
  const double slope = std::min(trend[bend.first].level - middle, middle - corner.level) / window;
  Fall fall{.corner = bend.corner};
  for (size_t index = bend.last; index <= last; ++index) {
    const Knot& end = trend[index];
    const double horizon = std::max(end.time - corner.time, end.time / 8);
    const double later = std::max(trend.level_at(end.time + horizon), trend[last].level);
    fall.after = std::min(end.level, later + slope * horizon);
    if (end.level - fall.after <= (corner.level - end.level) / 25) break;
  }
  fall.plateau = std::clamp(trend.knot_under(corner.level + (corner.level - fall.after) / 5), first, bend.corner);
  fall.before = trend.level_at(std::lerp(trend[fall.plateau].time, corner.time, 0.75));
  return fall;
}

/// The fall in the curve's own steps and values.
Drop describe(const Curve& curve, const Trend& trend, const Fall& fall, Direction direction) {
  const size_t half = trend.row_under(fall.level(0.5));
  const double over = trend.median_at(half - 1) - fall.level(0.5), under = fall.level(0.5) - trend.median_at(half);
  const double between = over > 0 && under >= 0 ? over / (over + under) : 0.5;
  const auto gap = static_cast<double>(curve.steps[half] - curve.steps[half - 1]);
  const double leaving = std::min(fall.level(0.05), trend[fall.corner].level - fall.height() / 100);
  const size_t start = std::min(trend.row_under(leaving), half) - 1;
  size_t plateau = fall.plateau;  // a held-out loss may have to rise to it
  while (plateau < fall.corner && trend[plateau].median < fall.level(0.2)) ++plateau;
  const double sign = direction == Direction::up ? -1 : 1;
  return {.metric = curve.metric,
          .plateau_start = curve.steps[std::min(trend[plateau].row, start)],
          .start = curve.steps[start],
          .step = curve.steps[half - 1] + std::llround(between * gap),
          .end = curve.steps[std::max(half, trend.row_under(fall.level(0.95)))],
          .before = sign * fall.before,
          .after = sign * fall.after};
}

}  // namespace

std::vector<Drop> find_drops(const Curve& curve, Direction direction) {
  check(curve);
  std::vector<Drop> drops;
  if (curve.values.size() < 5) return drops;
  const Trend trend(curve, direction);
  const std::vector<Bend> bends = sudden_bends(trend);
  size_t first = 0;  // where the next plateau may begin
  for (size_t index = 0; index < bends.size(); ++index) {
    const size_t last =
        index + 1 < bends.size() ? std::midpoint(bends[index + 1].first, bends[index + 1].corner) : trend.size() - 1;
    const Fall fall = follow(trend, bends[index], first, last);
    drops.push_back(describe(curve, trend, fall, direction));
    first = trend.knot_under(fall.level(0.95));
  }
  return drops;
}

}  // namespace abrupt
