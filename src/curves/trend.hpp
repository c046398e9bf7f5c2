#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "abrupt/curves/drops.hpp"

namespace abrupt {

/// A sample of a curve at one of its rows. Values are those of a loss: an accuracy is negated.
struct Knot {
  size_t row = 0;
  double time = 0;      ///< steps since the first row
  double duration = 0;  ///< the steps that the knot stands for
  double median = 0;    ///< the running median of the rows
  double level = 0;     ///< the isotonic fit to the medians, which never rises
  double jitter = 0;    ///< the median distance of a row from the mean of its two neighbours
  double wander = 0;    ///< the distance of the median from the median of the knots around it
};

/// A curve without its noise, spikes and dips, at a few hundred knots whose spacing grows with the time.
/// It is built from medians, which blur no edge and do not change a curve that only falls.
class Trend {
 public:
  /// The curve has three rows or more, and outlives its trend.
  Trend(const Curve& curve, Direction direction);
  /// The trend of the same curve for the opposite direction.
  Trend mirrored() const;
  /// The trend of the curve as if it had ended at the knot `last`.
  Trend up_to(size_t last) const;

  size_t size() const { return knots_.size(); }
  const Knot& operator[](size_t index) const { return knots_[index]; }
  const Knot& back() const { return knots_.back(); }
  Direction direction() const { return direction_; }
  /// Turns a level into a value of the curve, and a value into a level.
  double oriented(double level) const { return direction_ == Direction::up ? -level : level; }

  /// The last knot at or before `time`.
  size_t knot_at(double time) const;
  /// Linear between knots, constant beyond them.
  double level_at(double time) const;
  /// The first knot whose level is at most `level`, else the last.
  size_t knot_under(double level) const;
  /// The time at which the levels pass `level`, linear between knots.
  double time_under(double level) const;
  /// The first row whose median is at most `level`, searched between the two knots around that level.
  size_t row_under(double level) const;
  /// The first row whose median is above `level`, searched between the knot `index` and the next.
  size_t row_over(double level, size_t index) const;
  double median_at(size_t row) const;
  /// A quantile of the medians of knots `first` to `last`, weighted by their durations.
  double quantile(size_t first, size_t last, double fraction) const;
  /// About three standard deviations of a single row, up to the knot `last`.
  double scatter(size_t last) const;
  /// The lowest that the curve has been up to the knot `last`, beyond what its scatter explains.
  double best(size_t last) const;
  /// The standard deviation of a median, before and after a fall from `corner` to `end`. No knot before `first` is
  /// used.
  double noise(size_t first, size_t corner, size_t end) const;
  /// The unit to which the values seem rounded.
  double resolution() const { return resolution_; }
  /// Whether the curve is a fraction of the examples that improves upwards, between 0 and 1 or in percent.
  bool is_accuracy() const { return perfect_accuracy_.has_value(); }
  /// What changes between two levels are measured against: a perfect accuracy, or the larger of two losses.
  double scale(double one, double other) const;

 private:
  double time_of(size_t row) const { return static_cast<double>(steps_[row] - steps_[0]); }
  /// The rows in the second half of the time up to `row`. Windows are fractions of them, whatever the spacing.
  size_t recent_rows(size_t row) const;
  /// Rows on each side of the median at `row`.
  size_t radius(size_t row) const;
  double sway(size_t index, size_t lag) const;

  std::string_view metric_;
  std::span<const int64_t> steps_;
  std::span<const double> values_;
  Direction direction_;
  double resolution_;
  std::optional<double> perfect_accuracy_;  ///< 1 or 100
  std::vector<Knot> knots_;
};

}  // namespace abrupt
