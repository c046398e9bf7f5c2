#pragma once

#include <span>
#include <string>
#include <vector>

#include "curves/logs/restarts.hpp"

namespace abrupt::logs {

/// One metric of one run, while its log is being read.
class Series {
 public:
  void add(Point point) { points_.push_back(point); }
  /// Keeps the series within some thousands of points: the lowest and the highest of each stretch.
  void add_thinly(Point point);
  /// The log says that training went back to this step.
  void restart_at(int64_t step);

  /// In the order in which they were logged.
  std::span<Point> points() { return points_; }

  struct Part {
    Curve curve;
    Repairs repairs;
  };
  /// Empties the series, and gives a part for each run in it.
  std::vector<Part> take_runs(const std::string& metric, Meaning meaning);
  /// How many points thinning has taken out.
  size_t thinned() const { return thinned_; }

 private:
  void keep_extremes(size_t first, size_t stretch);

  std::vector<Point> points_;
  Repairs repairs_;
  size_t stretch_ = 2;  ///< how many points a pair of thinned ones stands for
  size_t settled_ = 1;  ///< the points before this one have been thinned
  size_t thinned_ = 0;
};

}  // namespace abrupt::logs
