#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "abrupt/curves/logs.hpp"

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
  Returns resets;           ///< of the counter alone
  int64_t discarded = 0;    ///< points of abandoned tries
  int64_t replaced = 0;     ///< points that gave way to another value at the same step
  double disagreement = 0;  ///< the sum of the differences between those values
};

/// What it means that the step goes back.
struct Meaning {
  Restarts of_any = Restarts::automatic;      ///< as the user said. If not, a return to a later step is to a checkpoint
  Restarts of_new_count = Restarts::discard;  ///< of a return to the first step, where the user has not said
  bool is_printed = false;  ///< lines are printed in the order of training, so no part of them is misplaced
};

/// Where the step begins again, the curve either goes on (`append`) or is another run's (`split`). Refuses points that
/// do not show which.
Meaning meaning_of_returns(std::span<const Point> points, Restarts restarts, bool is_printed);

/// The indices of the points with which a further run begins.
std::vector<size_t> later_runs(std::span<const Point> points, Meaning meaning);

/// Turns one run's points in the order in which they were logged into points at increasing steps. Of two for one step
/// the later counts.
void put_in_order(std::vector<Point>& points, Meaning meaning, Repairs& repairs);

/// Whether a tenth or more of a curve's points took the place of another value.
bool replaced_many(const Repairs& repairs, size_t size);

/// Whether many points gave way to values that were further off than the curve's noise, and so were of another curve.
bool lost_other_curve(const Repairs& repairs, const Curve& curve);

/// A sentence for each repair that left out or moved the points of a curve that has `size` left.
std::vector<std::string> warnings_of(const Repairs& repairs, Restarts restarts, size_t size);

}  // namespace abrupt::logs
