#include "curves/trend.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <queue>
#include <ranges>
#include <span>
#include <utility>

#include "curves/metric_names.hpp"

namespace abrupt {
namespace {

// Windows grow with the time, so that a curve is seen alike at every scale.
constexpr size_t knots_in_recent_rows = 32;  // some 45 knots for each doubling of the step
constexpr size_t radii_in_recent_rows = 12;  // a median reaches 4% of the steps so far to each side
constexpr size_t least_radius = 2;           // rows; a median of five passes over two outliers
constexpr size_t wander_radius = 24;         // knots; wide enough to span autocorrelated noise
constexpr size_t noise_sample = 64;          // knots on each side of a fall from which its noise is estimated
/// The last of this many rows, and at least one, get no knot: they have too few neighbours to tell a fall from an
/// outlier.
constexpr size_t rows_per_unconfirmed_row = 200;
/// A curve with fewer changes between rows than this has real steps, not rounded ones.
constexpr size_t least_rounded_changes = 8;

// For normal noise.
constexpr double deviations_per_median_distance = 1.5;
constexpr double jitters_per_three_deviations = 4;

/// The bound keeps the product of a value and a time finite.
double bounded(double value) { return std::clamp(value, -1e250, 1e250); }

/// The lower of two middle values, and 0 for none.
double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Isotonic regression in absolute error, weighted by duration. The heap holds the breakpoints of the error as a
/// function of the level: where its slope changes, and by how much.
void fit_levels(std::vector<Knot>& knots) {
  std::priority_queue<std::pair<double, double>> breakpoints;
  for (size_t index = knots.size(); index-- > 0;) {
    breakpoints.emplace(knots[index].median, 2 * knots[index].duration);
    for (double excess = knots[index].duration; excess > 0;) {
      const auto [value, weight] = breakpoints.top();
      breakpoints.pop();
      if (weight > excess) breakpoints.emplace(value, weight - excess);
      excess -= weight;
    }
    knots[index].level = breakpoints.top().first;
  }
  for (size_t index = 1; index < knots.size(); ++index) {
    knots[index].level = std::min(knots[index].level, knots[index - 1].level);
  }
}

double jitter_of(std::span<const double> values, size_t first, size_t end) {
  std::vector<double> distances;
  for (size_t row = std::max<size_t>(first, 1); row < end; ++row) {
    distances.push_back(std::abs(bounded(values[row]) - (bounded(values[row - 1]) + bounded(values[row + 1])) / 2));
  }
  return median_of(std::move(distances));
}

void measure_wander(std::vector<Knot>& knots) {
  for (size_t index = 0; index < knots.size(); ++index) {
    const size_t reach = std::min({index, knots.size() - 1 - index, wander_radius});
    std::vector<double> medians;
    for (const Knot& knot : std::span(knots).subspan(index - reach, 2 * reach + 1)) medians.push_back(knot.median);
    knots[index].wander = std::abs(knots[index].median - median_of(std::move(medians)));
  }
}

/// The smallest change between rows, or 0 if the values do not seem rounded.
double resolution_of(std::span<const double> values) {
  double smallest = INFINITY;
  size_t changes = 0;
  for (size_t row = 1; row < values.size(); ++row) {
    if (values[row] == values[row - 1]) continue;
    smallest = std::min(smallest, std::abs(bounded(values[row]) - bounded(values[row - 1])));
    ++changes;
  }
  return changes < least_rounded_changes ? 0 : smallest;
}

/// 1 or 100 if the curve is an accuracy. Above 1 the name must say so or be missing, as a reward has no ceiling.
std::optional<double> perfect_accuracy_of(std::string_view metric, std::span<const double> values,
                                          Direction direction) {
  if (direction == Direction::down) return std::nullopt;
  double highest = 0;
  for (const double value : values) {
    if (value < 0 || value > 100) return std::nullopt;
    highest = std::max(highest, value);
  }
  if (names_a_percentage(metric)) return 100;
  if (highest <= 1) return 1;
  if (metric.empty() || names_a_fraction(metric)) return 100;
  return std::nullopt;
}

}  // namespace

Trend::Trend(const Curve& curve, Direction direction)
    : metric_(curve.metric),
      steps_(curve.steps),
      values_(curve.values),
      direction_(direction),
      resolution_(resolution_of(values_)),
      perfect_accuracy_(perfect_accuracy_of(metric_, values_, direction)) {
  const size_t last = values_.size() - 1 - std::max<size_t>(1, values_.size() / rows_per_unconfirmed_row);
  for (size_t row = 0, next = 0; row <= last; row = next) {
    next = std::max(row + 1, std::min(row + recent_rows(row) / knots_in_recent_rows, last));
    knots_.push_back({.row = row,
                      .time = time_of(row),
                      .duration = (time_of(next) - (row == 0 ? 0 : knots_.back().time)) / 2,
                      .median = median_at(row),
                      .jitter = jitter_of(values_, row, next)});
  }
  fit_levels(knots_);
  measure_wander(knots_);
}

Trend Trend::mirrored() const {
  Trend other = *this;
  other.direction_ = direction_ == Direction::up ? Direction::down : Direction::up;
  other.perfect_accuracy_ = perfect_accuracy_of(metric_, values_, other.direction_);
  for (Knot& knot : other.knots_) knot.median = -knot.median;
  fit_levels(other.knots_);
  return other;
}

Trend Trend::up_to(size_t last) const {
  Trend earlier = *this;
  earlier.knots_.resize(last + 1);
  fit_levels(earlier.knots_);
  measure_wander(earlier.knots_);
  return earlier;
}

double Trend::scale(double one, double other) const {
  return perfect_accuracy_.value_or(std::max(std::abs(one), std::abs(other)));
}

size_t Trend::recent_rows(size_t row) const {
  const size_t half_way = std::ranges::lower_bound(steps_, std::midpoint(steps_[row], steps_[0])) - steps_.begin();
  return std::min(row / 2, row - half_way);
}

size_t Trend::radius(size_t row) const {
  return std::min({row, values_.size() - 1 - row, std::max(least_radius, recent_rows(row) / radii_in_recent_rows)});
}

double Trend::median_at(size_t row) const {
  const auto rows = std::span(values_).subspan(row - radius(row), 2 * radius(row) + 1);
  return oriented(bounded(median_of({rows.begin(), rows.end()})));
}

size_t Trend::knot_at(double time) const {
  return std::ranges::upper_bound(knots_, std::max(time, 0.0), {}, &Knot::time) - knots_.begin() - 1;
}

double Trend::level_at(double time) const {
  const size_t index = knot_at(time);
  if (time <= 0 || index + 1 == size()) return knots_[index].level;
  const Knot &left = knots_[index], &right = knots_[index + 1];
  return std::lerp(left.level, right.level, (time - left.time) / (right.time - left.time));
}

size_t Trend::knot_under(double level) const {
  const size_t index = std::ranges::lower_bound(knots_, level, std::greater{}, &Knot::level) - knots_.begin();
  return std::min(index, size() - 1);
}

double Trend::time_under(double level) const {
  const size_t index = knot_under(level);
  if (index == 0 || knots_[index].level > level) return knots_[index].time;
  const Knot &left = knots_[index - 1], &right = knots_[index];
  return std::lerp(left.time, right.time, (left.level - level) / (left.level - right.level));
}

size_t Trend::row_under(double level) const {
  const size_t index = knot_under(level);
  size_t under = knots_[index].row;
  for (size_t over = index == 0 ? 0 : knots_[index - 1].row; over + 1 < under;) {
    const size_t middle = (over + under) / 2;
    (median_at(middle) > level ? over : under) = middle;
  }
  return under;
}

size_t Trend::row_over(double level, size_t index) const {
  const auto rows = std::views::iota(knots_[index].row + 1, knots_[index + 1].row + 1);
  return *std::ranges::partition_point(rows, [&](size_t row) { return row < rows.back() && median_at(row) <= level; });
}

double Trend::quantile(size_t first, size_t last, double fraction) const {
  std::vector<std::pair<double, double>> samples;
  double remaining = 0;
  for (size_t index = first; index <= last; ++index) {
    samples.emplace_back(knots_[index].median, knots_[index].duration);
    remaining += fraction * knots_[index].duration;
  }
  std::ranges::sort(samples);
  for (const auto& [median, duration] : samples) {
    remaining -= duration;
    if (remaining <= 0) return median;
  }
  return samples.back().first;
}

double Trend::scatter(size_t last) const {
  std::vector<double> jitters;
  for (size_t index = 0; index <= last; ++index) jitters.push_back(knots_[index].jitter);
  return jitters_per_three_deviations * median_of(std::move(jitters));
}

double Trend::best(size_t last) const {
  const double margin = scatter(last);
  double lowest = knots_[last].level;
  for (size_t index = 0; index <= last; ++index) {
    lowest = std::min(lowest, knots_[index].median + margin / std::sqrt(2 * radius(knots_[index].row) + 1));
  }
  return lowest;
}

/// The distance of a median from the cubic through four others, `lag` knots apart. It measures autocorrelated noise on
/// a slope, and leaves out the curvature of a smooth decay.
double Trend::sway(size_t index, size_t lag) const {
  const std::array others{index - 2 * lag, index - lag, index + lag, index + 2 * lag};
  double distance = 0;
  for (const size_t one : others) {
    double weight = 1;
    for (const size_t other : others) {
      if (other != one) weight *= (knots_[index].time - knots_[other].time) / (knots_[one].time - knots_[other].time);
    }
    distance += weight * (knots_[one].median - knots_[index].median);
  }
  return std::abs(distance);
}

double Trend::noise(size_t first, size_t corner, size_t end) const {
  constexpr double plateau_weight = 0.75;  // of the noise before the fall: the least that the estimate may be
  constexpr double most_sway = 5;          // jitters; a larger sway is the shape of another drop
  constexpr size_t most_lag = 5, knots_per_lag = 24;  // the cubic spans a sixth of a short curve at most
  // A tail that is exactly flat, like an accuracy of 1, says nothing of the noise before it.
  size_t moving = size();
  while (moving > 1 && knots_[moving - 2].median == back().median) --moving;
  // Both sides count, as a short plateau may be quiet by chance. But noise that scales with a loss shrinks with it.
  const auto typical = [&](size_t reach, const auto& distance) {
    std::vector<double> distances;
    for (size_t index = std::max(corner, first + noise_sample + 1) - noise_sample + reach; index + reach < corner;
         ++index) {
      distances.push_back(distance(index));
    }
    const double before = median_of(distances);
    for (size_t index = end + 1 + reach; index + reach < std::min(moving, end + noise_sample); ++index) {
      distances.push_back(distance(index));
    }
    return std::max(plateau_weight * before, median_of(distances));
  };
  const size_t lag = std::clamp<size_t>(moving / knots_per_lag, 1, most_lag);
  const double jitter = typical(0, [&](size_t index) { return knots_[index].jitter; });
  const double wander = typical(0, [&](size_t index) { return knots_[index].wander; });
  const double slow = std::min(most_sway * jitter, typical(2 * lag, [&](size_t index) { return sway(index, lag); }));
  // The median of n rows has about 1/sqrt(n) of their jitter.
  const double rows = 2 * std::min(radius(knots_[corner].row), radius(knots_[end].row)) + 1;
  return deviations_per_median_distance * std::max({jitter / std::sqrt(rows), wander, slow});
}

}  // namespace abrupt
