#include "logs/restarts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace abrupt::logs {
namespace {

using Points = std::span<const Point>;

/// Restarts are rare. Rows that were shuffled, reversed or sorted as text go back all the time.
bool is_in_no_order(Points points) {
  size_t returns = 0;
  for (size_t index = 1; index < points.size(); ++index) returns += points[index].step < points[index - 1].step ? 1 : 0;
  return returns > std::max<size_t>(2, points.size() / 12);
}

double last_level(Points points) {
  const auto back = [&](size_t count) { return points[points.size() - std::min(count, points.size())].value; };
  std::array values = {back(1), back(2), back(3), back(4), back(5)};
  std::ranges::sort(values);
  return values[2];
}

/// Why the steps go back after `kept`. `next` rises from there, and `offset` has been added to the steps of `kept`.
Restarts judge(Points kept, Points next, int64_t offset) {
  const auto overlap = std::ranges::lower_bound(kept, next.front().step + offset, {}, &Point::step);
  const bool retraces = next.size() > 1 && next[1].step + offset <= kept.back().step;
  if (!retraces || overlap->step > next.back().step + offset) return Restarts::sort;  // a late row, or a misplaced part
  const int64_t beginning = kept.front().step + (kept.back().step - kept.front().step) / 50;
  const double value = next.front().value;
  const bool goes_on = 2 * std::abs(value - last_level(kept)) < std::abs(value - kept.front().value);
  return next.front().step <= beginning && goes_on ? Restarts::append : Restarts::discard;
}

/// Discards or shifts points where the steps go back. Points that are only out of place are moved to the end.
void follow_restarts(std::vector<Point>& points, Restarts restarts, Repairs& repairs) {
  std::vector<Point> misplaced;
  auto end = points.begin();  // of those that are kept, which are in order
  int64_t offset = 0;
  for (auto first = points.begin(); first != points.end();) {
    const Points kept(points.begin(), end);
    const Points next(first, std::ranges::is_sorted_until(first, points.end(), {}, &Point::step));
    first += std::ssize(next);
    if (const int64_t step = next.front().step; !kept.empty() && step + offset < kept.back().step) {
      const Restarts reason = restarts == Restarts::automatic ? judge(kept, next, offset) : restarts;
      if (reason == Restarts::append) {
        repairs.resets.add(kept.back().step - offset, step);
        offset = kept.back().step;
        if (offset > largest_step) throw InputError("the steps add up to more than the limit of ", largest_step);
      } else if (reason == Restarts::discard) {
        repairs.restarts.add(kept.back().step - offset, step);
        const auto abandoned = std::ranges::lower_bound(points.begin(), end, step + offset, {}, &Point::step);
        repairs.discarded += end - abandoned;
        end = abandoned;
      }
    }
    for (Point point : next) {
      point.step += offset;
      if (end != points.begin() && point.step < end[-1].step) {
        misplaced.push_back(point);
      } else {
        *end++ = point;
      }
    }
  }
  points.erase(std::ranges::copy(misplaced, end).out, points.end());
}

std::string sentence_on(const Returns& returns) {
  return detail::concat("the step goes back from ", returns.from, " to ", returns.to,
                        returns.count > 1 ? detail::concat(" (the first of ", returns.count, " times)") : "");
}

}  // namespace

void put_in_order(std::vector<Point>& points, Restarts restarts, Repairs& repairs) {
  if (restarts == Restarts::automatic ? !is_in_no_order(points) : restarts != Restarts::sort) {
    follow_restarts(points, restarts, repairs);
  }
  if (!std::ranges::is_sorted(points, {}, &Point::step)) std::ranges::stable_sort(points, {}, &Point::step);
  size_t size = 0;
  for (const Point point : points) {
    if (size > 0 && points[size - 1].step == point.step)
      repairs.replaced += points[--size].value != point.value ? 1 : 0;
    points[size++] = point;
  }
  points.resize(size);
}

std::vector<std::string> warnings_of(const Repairs& repairs, Restarts restarts, size_t size) {
  std::vector<std::string> warnings;
  if (restarts == Restarts::automatic && repairs.restarts.count > 0) {
    warnings.push_back(detail::concat(
        sentence_on(repairs.restarts), ". That was taken as a restart, and ", repairs.discarded,
        " abandoned rows were discarded. If only the counter began again, use --restarts append; if these are "
        "several runs, name their column with --run-key"));
  }
  if (restarts == Restarts::automatic && repairs.resets.count > 0) {
    warnings.push_back(sentence_on(repairs.resets) +
                       " while the curve goes on. That was taken as a counter that began again, and the later steps "
                       "were added on. If training began again, use --restarts discard");
  }
  if (repairs.replaced >= static_cast<int64_t>(size / 10) + 2) {
    warnings.push_back(detail::concat(repairs.replaced, " rows gave way to a later one with the same step. If the log ",
                                      "holds several runs, name their column with --run-key"));
  }
  return warnings;
}

}  // namespace abrupt::logs
