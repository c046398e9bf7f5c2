#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "abrupt/dynamics/drops.hpp"

namespace abrupt {

/// A curve at one of its rows. Values are those of a loss: an accuracy is negated.
struct Knot {
  size_t row = 0;
  double time = 0;      ///< steps since the first row
  double duration = 0;  ///< the steps that it stands for
  double median = 0;    ///< of the rows around it
  double level = 0;     ///< of the curve that never rises and is nearest to the medians
  double jitter = 0;    ///< how far rows lie from the line through their neighbours
  double wander = 0;    ///< how far the median lies from that of a longer stretch
};

/// A curve without its noise, spikes and dips, at a few hundred knots whose spacing grows with the time.
/// It is built from medians, which blur no edge and leave a curve that only falls as it is.
class Trend {
 public:
  /// The curve has three rows or more, and outlives its trend.
  Trend(const Curve& curve, Direction direction);

  size_t size() const { return knots_.size(); }
  const Knot& operator[](size_t index) const { return knots_[index]; }
  const Knot& back() const { return knots_.back(); }
  /// The last knot at or before `time`.
  size_t knot_at(double time) const;
  /// Linear between knots, constant beyond them.
  double level_at(double time) const;
  /// The first knot whose level is at most `level`, else the last.
  size_t knot_under(double level) const;
  /// When the levels pass `level`, linear between knots.
  double time_under(double level) const;
  /// The first row that is at most `level`, searched between the knots on its two sides.
  size_t row_under(double level) const;
  double median_at(size_t row) const;
  /// The median that knots `first` to `last` stay under for this share of their time.
  double quantile(size_t first, size_t last, double share) const;
  /// How far chance may put a single row from the curve, up to the knot `last`: about three deviations.
  double scatter(size_t last) const;
  /// The lowest that the curve has been up to the knot `last`, beyond what its scatter explains.
  double best(size_t last) const;
  /// The deviation that noise gives a median before and after a fall from `corner` to `end`. No knot before `first`
  /// is used.
  double noise(size_t first, size_t corner, size_t end) const;
  /// The unit to which the values seem rounded.
  double resolution() const { return resolution_; }
  /// Whether the curve is an accuracy: it improves upwards and lies between 0 and 1.
  bool is_share() const { return is_share_; }

 private:
  double time_of(size_t row) const { return static_cast<double>(steps_[row] - steps_[0]); }
  /// The rows in the second half of the time up to `row`, which set the scale there whatever the spacing.
  size_t recent_rows(size_t row) const;
  /// Rows on each side of the median at `row`.
  size_t radius(size_t row) const;
  double sway(size_t index, size_t lag) const;

  std::span<const int64_t> steps_;
  std::span<const double> values_;
  double sign_;
  double resolution_;
  bool is_share_;
  std::vector<Knot> knots_;
};

}  // namespace abrupt
