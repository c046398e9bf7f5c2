#include "abrupt/dynamics/drops.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "abrupt/core/error.hpp"
#include "dynamics/trend.hpp"

namespace abrupt {
namespace {

constexpr double speedup = 3;               // of a fall over its plateau; a smooth decay only slows down
constexpr double shortest_plateau = 0.125;  // of the steps so far
constexpr double noise_margin = 7;          // deviations
constexpr double smallest_share = 0.05;     // of all that the curve falls

/// A plateau and the fall that ends it. Places are knots of the trend.
struct Fall {
  size_t plateau = 0;
  size_t corner = 0;
  size_t end = 0;
  double before = 0;
  double after = 0;

  double height() const { return before - after; }
  /// The level that is this share of the way down.
  double level(double share) const { return std::lerp(before, after, share); }
};

/// Evidence that the curve has sped up between the knots `from` and `to`.
struct Onset {
  size_t from = 0;
  size_t to = 0;
  double window = 0;  ///< steps before `from` on which the plateau was measured
  double slope = 0;   ///< of that plateau, downwards
  double excess = 0;  ///< of the fall over `speedup` times the plateau's
};

void check(const Curve& curve) {
  if (curve.steps.size() != curve.values.size()) {
    throw InputError("the curve of ", curve.metric, " has ", curve.steps.size(), " steps but ", curve.values.size(),
                     " values");
  }
  for (size_t row = 0; row < curve.steps.size(); ++row) {
    if (!std::isfinite(curve.values[row])) {
      throw InputError(curve.metric, " is ", curve.values[row], " at step ", curve.steps[row], "; it must be finite");
    }
    if (row > 0 && curve.steps[row] <= curve.steps[row - 1]) {
      throw InputError("the steps of ", curve.metric, " must increase, but ", curve.steps[row], " follows ",
                       curve.steps[row - 1]);
    }
  }
}

/// The strongest onset that ends at the knot `to`, from a plateau of three knots or more that is not before `first`.
Onset best_onset(const Trend& trend, size_t first, size_t to) {
  Onset best;
  for (size_t from = to - 1; from >= first + 2; --from) {
    const Knot& knot = trend[from];
    const double span = trend[to].time - knot.time;
    const double window = std::max({span / 2, shortest_plateau * knot.time, knot.time - trend[from - 2].time});
    if (knot.time - window < trend[first].time) break;
    const double slope = (trend.level_at(knot.time - window) - knot.level) / window;
    const double excess = knot.level - trend[to].level - speedup * slope * std::max(span, window);
    if (excess > best.excess) best = {from, to, window, slope, excess};
  }
  return best;
}

/// The knot between `first` and `last` that stands highest above the line through them.
size_t corner_between(const Trend& trend, size_t first, size_t last) {
  const double slope = (trend[first].level - trend[last].level) / (trend[last].time - trend[first].time);
  const auto height = [&](size_t index) { return trend[index].level - trend[first].level + slope * trend[index].time; };
  size_t corner = first;
  for (size_t index = first; index < last; ++index) {
    if (height(index) >= height(corner)) corner = index;
  }
  return corner;
}

/// Follows a fall until as long again would add no more than a tenth to it, beyond the plateau's own slope.
Fall follow(const Trend& trend, size_t first, const Onset& onset) {
  const double top = trend[onset.from].level;
  const size_t window_start = trend.knot_at(trend[onset.from].time - onset.window);
  Fall fall;
  for (fall.end = onset.to;; ++fall.end) {
    const Knot& end = trend[fall.end];
    fall.corner = corner_between(trend, window_start, trend.knot_under((top + end.level) / 2));
    const double horizon = std::max(end.time - trend[fall.corner].time, shortest_plateau * end.time);
    fall.after = trend.level_at(end.time + horizon);
    if (end.level - fall.after <= (top - end.level) / 10 + onset.slope * horizon) {
      fall.after = std::min(end.level, fall.after + onset.slope * horizon);
      break;
    }
  }
  const Knot& corner = trend[fall.corner];
  fall.plateau = std::max(first, trend.knot_under(corner.level + (corner.level - fall.after) / 5));
  fall.before = trend.level_at(std::lerp(trend[fall.plateau].time, corner.time, 0.75));
  return fall;
}

/// Whether a fall counts beside `total`, or divides a loss by three, which a logarithmic axis shows at any scale.
bool is_large(double before, double after, double total, const Trend& trend) {
  const bool large = before - after >= smallest_share * total || (after >= 0 && before >= 3 * after);
  return large && before - after > 2.5 * trend.resolution();
}

/// Whether the plateau is long beside the fall. Least is asked of a main fall from a plateau that training first had
/// to reach. One that is there from the start may be a warm-up, the more so the less of the curve it takes up.
bool is_sudden(const Trend& trend, const Fall& fall, double total) {
  const Knot &corner = trend[fall.corner], &last = trend[trend.size() - 1];
  const size_t half = trend.knot_under(fall.level(0.5));
  const double half_time = (trend[half - 1].time + trend[half].time) / 2;
  const double suddenness = (corner.time - trend[fall.plateau].time) / (half_time - corner.time);
  if (trend[0].level < fall.level(-0.25)) {
    const double share = std::max(corner.time / last.time, static_cast<double>(corner.row) / last.row);
    return suddenness >= std::max(1.5, 0.25 / share);
  }
  return suddenness >= (fall.height() >= total / 3 ? 0.4 : 3);
}

/// Whether the curve ends up clearly under what it had reached on the plateau, unlike after a spike.
bool is_new(const Trend& trend, const Fall& fall, double noise) {
  const double reached = trend.quantile(fall.plateau, fall.corner, 0.1);
  const double progress = std::min(trend[fall.plateau].median, trend[fall.plateau].level) - reached;
  return reached - fall.after >= std::max({2 * progress, fall.height() / 10, 3 * noise});
}

/// Whether the curve stays down, unlike after a dip.
bool lasts(const Trend& trend, const Fall& fall) {
  return trend.quantile(trend.knot_under(fall.level(0.5)), trend.size() - 1, 0.75) <= fall.level(0.5);
}

Drop describe(const Curve& curve, const Trend& trend, const Fall& fall, Direction direction) {
  const double leaving = std::min(fall.level(0.05), trend[fall.corner].level - fall.height() / 100);
  const size_t half = trend.row_under(fall.level(0.5));
  const size_t start = std::min(trend.row_under(leaving), half) - 1;
  const double over = trend.median_at(half - 1) - fall.level(0.5), under = fall.level(0.5) - trend.median_at(half);
  const double share = over > 0 && under >= 0 ? over / (over + under) : 0.5;
  size_t plateau = fall.plateau;  // a held-out loss may have to rise to it
  while (plateau < fall.corner && trend[plateau].median < fall.level(0.2)) ++plateau;
  const double sign = direction == Direction::up ? -1 : 1;
  return {.metric = curve.metric,
          .plateau_start = curve.steps[std::min(trend[plateau].row, start)],
          .start = curve.steps[start],
          .step = curve.steps[half - 1] + std::llround(share * (curve.steps[half] - curve.steps[half - 1])),
          .end = curve.steps[trend.row_under(fall.level(0.95))],
          .before = sign * fall.before,
          .after = sign * fall.after};
}

}  // namespace

std::vector<Drop> find_drops(const Curve& curve, Direction direction) {
  check(curve);
  std::vector<Drop> drops;
  if (curve.values.size() < 5) return drops;
  const Trend trend(curve, direction);
  std::optional<double> top;  // the level after the fall at the start of training, which may dwarf all else
  size_t first = 0;
  for (size_t to = 1; to < trend.size(); ++to) {
    const Onset onset = best_onset(trend, first, to);
    if (onset.excess == 0) continue;
    const double total = top.value_or(trend.level_at(trend[onset.from].time / 4)) - trend[trend.size() - 1].level;
    const double noise = trend.noise(first, onset.from, to);
    if (onset.excess < noise_margin * noise || !is_large(trend[onset.from].level, trend[to].level, total, trend))
      continue;
    const Fall fall = follow(trend, first, onset);
    if (!is_sudden(trend, fall, total) || !is_new(trend, fall, noise) || !lasts(trend, fall)) continue;
    drops.push_back(describe(curve, trend, fall, direction));
    top = total + trend[trend.size() - 1].level;
    to = first = std::max(fall.end, trend.knot_under(fall.level(0.95)));
  }
  return drops;
}

}  // namespace abrupt
