#include "dynamics/trend.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <queue>
#include <span>
#include <utility>

namespace abrupt {
namespace {

/// The bound keeps the product of a value and a time finite.
double bounded(double value) { return std::clamp(value, -1e250, 1e250); }

/// The lower of two middle values, and 0 for none.
double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Isotonic regression in absolute error: each level is passed once, at the moment that leaves the medians on its wrong
/// side for the least time. The heap holds the points at which the slope of the error changes, and by how much.
void fit_levels(std::vector<Knot>& knots) {
  std::priority_queue<std::pair<double, double>> bends;
  for (size_t index = knots.size(); index-- > 0;) {
    bends.emplace(knots[index].median, 2 * knots[index].duration);
    for (double excess = knots[index].duration; excess > 0;) {
      const auto [value, weight] = bends.top();
      bends.pop();
      if (weight > excess) bends.emplace(value, weight - excess);
      excess -= weight;
    }
    knots[index].level = bends.top().first;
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
    const size_t reach = std::min({index, knots.size() - 1 - index, size_t{24}});
    std::vector<double> medians;
    for (const Knot& knot : std::span(knots).subspan(index - reach, 2 * reach + 1)) medians.push_back(knot.median);
    knots[index].wander = std::abs(knots[index].median - median_of(std::move(medians)));
  }
}

/// The smallest change between rows. A curve that changes only a few times has real steps, not rounded ones.
double resolution_of(std::span<const double> values) {
  double smallest = INFINITY;
  size_t changes = 0;
  for (size_t row = 1; row < values.size(); ++row) {
    if (values[row] == values[row - 1]) continue;
    smallest = std::min(smallest, std::abs(bounded(values[row]) - bounded(values[row - 1])));
    ++changes;
  }
  return changes < 8 ? 0 : smallest;
}

}  // namespace

Trend::Trend(const Curve& curve, Direction direction)
    : steps_(curve.steps),
      values_(curve.values),
      sign_(direction == Direction::up ? -1 : 1),
      resolution_(resolution_of(values_)),
      is_share_(direction == Direction::up && std::ranges::min(values_) >= 0 && std::ranges::max(values_) <= 1) {
  // The very last rows have too few neighbours to tell a fall from an outlier.
  const size_t last = values_.size() - 1 - std::max<size_t>(1, values_.size() / 200);
  for (size_t row = 0, next = 0; row <= last; row = next) {
    next = std::max(row + 1, std::min(row + recent_rows(row) / 32, last));
    knots_.push_back({.row = row,
                      .time = time_of(row),
                      .duration = (time_of(next) - (row == 0 ? 0 : knots_.back().time)) / 2,
                      .median = median_at(row),
                      .jitter = jitter_of(values_, row, next)});
  }
  fit_levels(knots_);
  measure_wander(knots_);
}

size_t Trend::recent_rows(size_t row) const {
  const size_t half_way = std::ranges::lower_bound(steps_, std::midpoint(steps_[row], steps_[0])) - steps_.begin();
  return std::min(row / 2, row - half_way);
}

size_t Trend::radius(size_t row) const {
  return std::min({row, values_.size() - 1 - row, std::max<size_t>(2, recent_rows(row) / 12)});
}

double Trend::median_at(size_t row) const {
  const auto rows = std::span(values_).subspan(row - radius(row), 2 * radius(row) + 1);
  return sign_ * bounded(median_of({rows.begin(), rows.end()}));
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

double Trend::quantile(size_t first, size_t last, double share) const {
  std::vector<std::pair<double, double>> stays;
  double remaining = 0;
  for (size_t index = first; index <= last; ++index) {
    stays.emplace_back(knots_[index].median, knots_[index].duration);
    remaining += share * knots_[index].duration;
  }
  std::ranges::sort(stays);
  for (const auto& [median, duration] : stays) {
    remaining -= duration;
    if (remaining <= 0) return median;
  }
  return stays.back().first;
}

double Trend::scatter(size_t last) const {
  std::vector<double> jitters;
  for (size_t index = 0; index <= last; ++index) jitters.push_back(knots_[index].jitter);
  return 4 * median_of(std::move(jitters));
}

double Trend::best(size_t last) const {
  const double margin = scatter(last);
  double lowest = knots_[last].level;
  for (size_t index = 0; index <= last; ++index) {
    lowest = std::min(lowest, knots_[index].median + margin / std::sqrt(2 * radius(knots_[index].row) + 1));
  }
  return lowest;
}

/// How far a median lies from the cubic through four others, `lag` knots apart. It shows noise that is slow and rides
/// on a slope, and leaves out the curvature of a smooth decay.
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
  constexpr size_t sample = 64;  // knots on each side
  // A tail that is exactly flat, like an accuracy of 1, says nothing of the noise before it.
  size_t moving = size();
  while (moving > 1 && knots_[moving - 2].median == back().median) --moving;
  // Both sides count, as a short plateau may be quiet by chance. But noise that scales with a loss dies with it.
  const auto typical = [&](size_t reach, const auto& distance) {
    std::vector<double> distances;
    for (size_t index = std::max(corner, first + sample + 1) - sample + reach; index + reach < corner; ++index) {
      distances.push_back(distance(index));
    }
    const double before = median_of(distances);
    for (size_t index = end + 1 + reach; index + reach < std::min(moving, end + sample); ++index) {
      distances.push_back(distance(index));
    }
    return std::max(0.75 * before, median_of(distances));
  };
  const size_t lag = std::clamp<size_t>(moving / 24, 1, 5);
  const double jitter = typical(0, [&](size_t index) { return knots_[index].jitter; });
  const double wander = typical(0, [&](size_t index) { return knots_[index].wander; });
  // A sway far beyond the jitter is no noise, but the shape of another drop.
  const double slow = std::min(5 * jitter, typical(2 * lag, [&](size_t index) { return sway(index, lag); }));
  // For normal noise the median distance is 2/3 of a deviation, and the median of n rows has 1/sqrt(n) of the jitter.
  const double rows = 2 * std::min(radius(knots_[corner].row), radius(knots_[end].row)) + 1;
  return 1.5 * std::max({jitter / std::sqrt(rows), wander, slow});
}

}  // namespace abrupt
