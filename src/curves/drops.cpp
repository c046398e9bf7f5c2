#include "abrupt/curves/drops.hpp"

#include <algorithm>
#include <cmath>

#include "abrupt/core/error.hpp"
#include "curves/falls.hpp"
#include "curves/metric_names.hpp"
#include "curves/setbacks.hpp"
#include "curves/trend.hpp"

namespace abrupt {
namespace {

constexpr size_t least_rows = 5;  // three of a plateau, and two after it
/// A curve improves upwards if it gets this many times as far above its start as below it. An accuracy often begins by
/// falling a little below chance.
constexpr double clear_rise_ratio = 4;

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

CurveEvents events_of(const Curve& curve, const Trend& trend) {
  const std::optional<Setback> rise = divergence_of(trend);
  if (!rise) return {trend.direction(), drops_around_spike(curve, trend), std::nullopt};
  const Trend earlier = trend.up_to(rise->onset);
  return {trend.direction(), drops_around_spike(curve, earlier),
          Divergence{.metric = curve.metric,
                     .step = curve.steps[trend.row_over(rise->mark, rise->onset)],
                     .before = trend.oriented(earlier.back().level),
                     .after = trend.oriented(rise->high)}};
}

/// The events of a curve whose name does not tell its direction. It is a loss if it drops as one, or mostly falls.
CurveEvents events_by_shape(const Curve& curve) {
  const Trend downward(curve, Direction::down);
  CurveEvents as_loss = events_of(curve, downward);
  double rise = 0, fall = 0;  // from the start
  const double start = downward[1].median;
  for (size_t index = 2; index < downward.size(); ++index) {
    rise = std::max(rise, downward[index].median - start);
    fall = std::max(fall, start - downward[index].median);
  }
  if (!as_loss.drops.empty() || rise <= fall) return as_loss;
  CurveEvents as_accuracy = events_of(curve, downward.mirrored());
  if (rise >= clear_rise_ratio * fall) return as_accuracy;
  if (as_accuracy.drops.empty()) return as_loss;
  throw InputError(
      curve.metric.empty() ? "the curve" : curve.metric, " first falls and then rises at step ",
      as_accuracy.drops.front().step,
      ", which is a jump if higher is better and a divergence if lower is; give its direction, up or down");
}

}  // namespace

CurveEvents find_events(const Curve& curve, std::optional<Direction> direction) {
  check(curve);
  if (!direction) direction = direction_by_name(curve.metric);
  if (curve.values.size() < least_rows) return {direction.value_or(Direction::down), {}, std::nullopt};
  return direction ? events_of(curve, Trend(curve, *direction)) : events_by_shape(curve);
}

std::vector<Drop> find_drops(const Curve& curve, std::optional<Direction> direction) {
  return find_events(curve, direction).drops;
}

}  // namespace abrupt
