#include "abrupt/dynamics/drops.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "abrupt/core/error.hpp"
#include "dynamics/trend.hpp"

namespace abrupt {
namespace {

// docs/drops.md explains the method. Its thresholds were chosen on synthetic curves with planted answers.
constexpr double speedup = 2.5;             // of a fall over its plateau; a smooth decay only slows down
constexpr double shortest_plateau = 0.125;  // as a share of the steps so far
constexpr double smallest_share = 0.05;     // of a drop in all that the curve falls
constexpr double main_share = 1.0 / 3;      // the same, for a main drop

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
  double excess = 0;  ///< what it falls in as many steps, beyond `speedup` times what the plateau does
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

/// The strongest onset that ends at the knot `to`, from a plateau of three knots or more that is not before `first`.
Onset best_onset(const Trend& trend, size_t first, size_t to) {
  Onset best;
  for (size_t from = to - 1; from >= first + 2; --from) {
    const Knot& knot = trend[from];
    const double span = trend[to].time - knot.time;
    const double window = std::max({span / 2, shortest_plateau * knot.time, (knot.time - trend[first].time) / 3,
                                    knot.time - trend[from - 2].time});
    if (knot.time - window < trend[first].time) break;
    const double slope = (trend.level_at(knot.time - window) - knot.level) / window;
    const double excess = (knot.level - trend[to].level) * std::min(1.0, window / span) - speedup * slope * window;
    if (excess > best.excess) best = {from, to, window, slope, excess};
  }
  return best;
}

/// The knot between `first` and `last` that stands highest above the line through them, of those above `lowest`.
size_t corner_between(const Trend& trend, size_t first, size_t last, double lowest) {
  const double slope = (trend[first].level - trend[last].level) / (trend[last].time - trend[first].time);
  const auto height = [&](size_t index) { return trend[index].level - trend[first].level + slope * trend[index].time; };
  size_t corner = first;
  for (size_t index = first; index < last && trend[index].level >= lowest; ++index) {
    if (height(index) >= height(corner)) corner = index;
  }
  return corner;
}

/// Follows a fall until as long again would add no more than 4% to it, beyond the plateau's own slope.
Fall follow(const Trend& trend, size_t first, const Onset& onset) {
  const double top = trend[onset.from].level;
  const size_t window_start = trend.knot_at(trend[onset.from].time - onset.window);
  Fall fall;
  for (fall.end = onset.to;; ++fall.end) {
    const Knot& end = trend[fall.end];
    fall.corner =
        corner_between(trend, window_start, trend.knot_under((top + end.level) / 2), std::lerp(top, end.level, 0.15));
    const double horizon = std::max(end.time - trend[fall.corner].time, shortest_plateau * end.time);
    fall.after = trend.level_at(end.time + horizon);
    if (end.level - fall.after <= (top - end.level) / 25 + onset.slope * horizon) {
      fall.after = std::min(end.level, fall.after + onset.slope * horizon);
      break;
    }
  }
  const Knot& corner = trend[fall.corner];
  fall.plateau = std::max(first, trend.knot_under(corner.level + (corner.level - fall.after) / 5));
  fall.before = trend.level_at(std::lerp(trend[fall.plateau].time, corner.time, 0.75));
  return fall;
}

/// What the curve falls in all, seen from a plateau at `time`. The fall at the start of training may dwarf the rest, so
/// it counts for a tenth, and for no more than the loss that it leaves.
double total_fall(const Trend& trend, double time) {
  const double top = trend.level_at(time / 4), bottom = trend.back().level;
  const double whole = (trend[0].level - bottom) / 10;
  return std::max(top - bottom, bottom > 0 ? std::min(whole, top) : whole);
}

/// Whether an onset counts beside `total`, or divides a loss by three, which a logarithmic axis shows at any scale.
bool is_large(const Trend& trend, const Onset& onset, double total) {
  const double before = trend[onset.from].level, after = trend[onset.to].level;
  const double rounding = std::max({2.5 * trend.resolution(), 1e-12 * std::abs(before), 1e-250});
  return before - after > rounding && (before - after >= smallest_share * total || (after >= 0 && before >= 3 * after));
}

/// The level that the curve had reached before a spike, if it is one that makes these knots a plateau.
double reached(const Trend& trend, size_t first, size_t last) { return trend.quantile(first, last, 0.2); }

/// Whether an onset stands out from the noise. A spike leaves a flat stretch and a step in the levels of a smooth
/// decay, so ground that the curve gained on the plateau and lost again counts as noise too.
bool is_clear(const Trend& trend, size_t first, const Onset& onset, double total) {
  const Knot &from = trend[onset.from], &to = trend[onset.to];
  const size_t flat = std::max(
      first, std::min(trend.knot_under(from.level + onset.excess / 10), trend.knot_at(from.time - onset.window)));
  const double entry = trend.quantile(flat, trend.knot_at(std::lerp(trend[flat].time, from.time, 0.03)), 0);
  const double low = reached(trend, flat, onset.from);
  const double lost = std::min(entry, from.level) - low;
  const double noise = trend.noise(first, onset.from, onset.to);
  // A curve has room for many more small falls than large ones, so chance makes more of them.
  const double deviations = from.level - to.level >= main_share * total ? 6 : 10;
  return onset.excess >= deviations * std::max(noise, 2 * lost) && low - to.level >= 3 * noise;
}

/// Whether the plateau is long beside the first half of the fall. Least is asked of a main drop from a plateau that
/// training had to reach. One that is there from the start may be a warm-up, the more so the shorter it is.
bool is_sudden(const Trend& trend, const Fall& fall, double total) {
  const Knot &corner = trend[fall.corner], &last = trend.back();
  const size_t half = trend.knot_under(fall.level(0.5));
  const double half_time = (trend[half - 1].time + trend[half].time) / 2;
  const double suddenness = (corner.time - trend[fall.plateau].time) / (half_time - corner.time);
  const double rows = static_cast<double>(corner.row) / static_cast<double>(last.row);
  const bool is_main = fall.height() >= main_share * total;
  const bool fell = trend[0].level >= fall.level(-0.25), rose = trend[0].median < fall.level(0.2);
  if (is_main && (fell || (rose && rows >= 0.25))) return suddenness >= 0.7;
  if (is_main && rows >= 2.0 / 3) return suddenness >= 1;
  // Logarithmic rows stretch the start of training; the cube keeps a warm-up short.
  const double share = std::max(corner.time / last.time, std::pow(rows, 3));
  return suddenness >= std::max(is_main ? 1.5 : 3, 0.25 / share);
}

/// Whether the curve gets lower than it had been, unlike after a spike, and stays there, unlike in a dip.
bool is_progress(const Trend& trend, const Fall& fall) {
  return reached(trend, fall.plateau, fall.corner) >= fall.level(0.9) &&
         trend.quantile(trend.knot_under(fall.level(0.5)), trend.size() - 1, 0.75) <= fall.level(0.5);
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
  std::optional<double> first_total;
  size_t first = 0;  // where the next plateau may begin
  for (size_t to = 1; to < trend.size(); ++to) {
    const Onset onset = best_onset(trend, first, to);
    if (onset.excess == 0) continue;
    const double total = first_total.value_or(total_fall(trend, trend[onset.from].time));
    if (!is_large(trend, onset, total) || !is_clear(trend, first, onset, total)) continue;
    const Fall fall = follow(trend, first, onset);
    if (!is_sudden(trend, fall, total) || !is_progress(trend, fall)) continue;
    drops.push_back(describe(curve, trend, fall, direction));
    first_total = total;
    to = first = std::max(fall.end, trend.knot_under(fall.level(0.95)));
  }
  return drops;
}

}  // namespace abrupt
