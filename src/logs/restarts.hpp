#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abrupt/logs/logs.hpp"

namespace abrupt::logs {

constexpr int64_t largest_step = int64_t{1} << 52;

struct Point {
  int64_t step = 0;
  double value = 0;
};

/// The times that a log's steps went back for one reason.
struct Returns {
  int64_t count = 0;
  int64_t from = 0;  ///< the steps of the first time
  int64_t to = 0;

  void add(int64_t from_step, int64_t to_step) {
    if (count++ > 0) return;
    from = from_step;
    to = to_step;
  }
};

/// What it took to put a curve in order.
struct Repairs {
  Returns restarts;
  Returns resets;         ///< of the counter alone
  int64_t discarded = 0;  ///< points of abandoned tries
  int64_t replaced = 0;   ///< points that gave way to another value at the same step
};

/// Turns points in the order in which they were logged into points at increasing steps. Of two for one step the later
/// counts.
void put_in_order(std::vector<Point>& points, Restarts restarts, Repairs& repairs);

/// A sentence for each guess among the repairs of a curve that has `size` points left.
std::vector<std::string> warnings_of(const Repairs& repairs, Restarts restarts, size_t size);

}  // namespace abrupt::logs
