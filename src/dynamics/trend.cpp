#include "dynamics/trend.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <span>
#include <utility>

namespace abrupt {
namespace {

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

double jitter_of(const std::vector<double>& values, size_t first, size_t end) {
  std::vector<double> distances;
  for (size_t row = std::max<size_t>(first, 1); row < end; ++row) {
    distances.push_back(std::abs(values[row] - (values[row - 1] + values[row + 1]) / 2));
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
double resolution_of(const std::vector<double>& values) {
  std::vector<double> changes;
  for (size_t row = 1; row < values.size(); ++row) {
    if (values[row] != values[row - 1]) changes.push_back(std::abs(values[row] - values[row - 1]));
  }
  return changes.size() < 8 ? 0 : std::ranges::min(changes);
}

}  // namespace

Trend::Trend(const Curve& curve, Direction direction) : values_(curve.values), resolution_(resolution_of(values_)) {
  // The bound keeps the product of a slope and a time finite.
  for (double& value : values_) value = std::clamp(direction == Direction::up ? -value : value, -1e250, 1e250);

  for (const int64_t step : curve.steps) times_.push_back(static_cast<double>(step - curve.steps[0]));
  // The very last rows have too few neighbours to tell a fall from an outlier.
  const size_t last = values_.size() - 1 - std::max<size_t>(1, values_.size() / 200);
  for (size_t row = 0, next = 0; row <= last; row = next) {
    next = std::max(row + 1, std::min(row + recent_rows(row) / 32, last));
    knots_.push_back({.row = row,
                      .time = times_[row],
                      .duration = (times_[next] - (row == 0 ? 0 : knots_.back().time)) / 2,
                      .median = median_at(row),
                      .jitter = jitter_of(values_, row, next)});
  }
  fit_levels(knots_);
  measure_wander(knots_);
}

size_t Trend::recent_rows(size_t row) const {
  const size_t half_way = std::ranges::lower_bound(times_, times_[row] / 2) - times_.begin();
  return std::min(row / 2, row - half_way);
}

size_t Trend::radius(size_t row) const {
  return std::min({row, values_.size() - 1 - row, std::max<size_t>(2, recent_rows(row) / 12)});
}

double Trend::median_at(size_t row) const {
  const auto rows = std::span(values_).subspan(row - radius(row), 2 * radius(row) + 1);
  return median_of({rows.begin(), rows.end()});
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

/// How far levels lie from the line through others well apart: noise that is slow and rides on a slope.
double Trend::sway(size_t first, size_t last) const {
  const size_t lag = std::max<size_t>(1, (last - first) / 5);
  std::vector<double> distances;
  for (size_t index = first + lag; index + lag <= last; ++index) {
    const Knot &left = knots_[index - lag], &knot = knots_[index], &right = knots_[index + lag];
    const double line = std::lerp(left.level, right.level, (knot.time - left.time) / (right.time - left.time));
    distances.push_back(std::abs(knot.level - line));
  }
  return median_of(std::move(distances));
}

double Trend::noise(size_t first, size_t corner, size_t end) const {
  // Both sides count, as a short plateau may be quiet by chance. But noise that scales with a loss dies with it.
  const auto typical = [&](double Knot::* distance) {
    constexpr size_t sample = 48;  // knots on each side: about a doubling of the time
    std::vector<double> distances;
    for (size_t index = std::max(corner, first + sample + 1) - sample; index < corner; ++index)
      distances.push_back(knots_[index].*distance);
    const double before = median_of(distances);
    for (size_t index = end + 1; index < std::min(size(), end + sample); ++index)
      distances.push_back(knots_[index].*distance);
    return std::max(0.75 * before, median_of(distances));
  };
  // For normal noise the median distance is 2/3 of a deviation, and the median of n rows has 1/sqrt(n) of the jitter.
  const double rows = 2 * std::min(radius(knots_[corner].row), radius(knots_[end].row)) + 1;
  const size_t recent = std::max(first, knot_at(knots_[corner].time / 2));
  return 1.5 * std::max({typical(&Knot::jitter) / std::sqrt(rows), typical(&Knot::wander), sway(recent, corner)});
}

}  // namespace abrupt
