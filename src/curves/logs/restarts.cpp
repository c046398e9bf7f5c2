#include "curves/logs/restarts.hpp"

#include <algorithm>
#include <cmath>

namespace abrupt::logs {
namespace {

using Points = std::span<const Point>;

/// Restarts are rare. Rows that were shuffled, reversed or sorted as text go back all the time, and to any step.
bool is_in_no_order(Points points) {
  if (points.empty()) return false;
  const int64_t lowest = std::ranges::min(points, {}, &Point::step).step;
  size_t returns = 0;
  for (size_t index = 1; index < points.size(); ++index) {
    returns += points[index].step < points[index - 1].step && points[index].step > lowest ? 1 : 0;
  }
  return returns > std::max<size_t>(2, points.size() / 12);
}

Points rising_from(Points points, size_t first) {
  points = points.subspan(first);
  return {points.begin(), std::ranges::is_sorted_until(points, {}, &Point::step)};
}

/// Whether `next` passes steps again that came before it, up to `last`. If not, it is a late row or a misplaced part.
bool retraces(int64_t first, int64_t last, Points next) {
  if (next.size() < 2 || next.back().step < first) return false;
  const bool is_even = next.size() > 2 && next[1].step - next[0].step == next[2].step - next[1].step;
  return next[1].step <= last || (is_even && next[0].step <= next[1].step - next[0].step);
}

/// Whether the steps of `next` begin as a run's do, within one row or 2% of `last` from 0.
bool is_new_count(int64_t last, Points next) {
  const auto second = std::ranges::upper_bound(next, next[0].step, {}, &Point::step);
  return next[0].step <= std::max(second == next.end() ? 1 : second->step - next[0].step, last / 50);
}

/// Whether training began again or went back with `next`, after the steps from `first` to `last`.
bool is_return(int64_t first, int64_t last, Points next, bool is_printed) {
  return retraces(first, last, next) || (is_printed && next.back().step < last && is_new_count(last, next));
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

enum class Seam { goes_on, jumps, false_start, unclear };

/// How the curve passes from one count of steps to the next.
Seam seam_between(Points before, Points next) {
  constexpr size_t rows_of_level = 5, rows_of_noise = 12;
  constexpr double widest_seam = 8;  // in median differences between rows; of Gaussian noise, 7.6 standard deviations
  constexpr size_t false_start_ratio = 10;
  std::vector<double> levels, differences;
  for (const Point point : before.last(std::min(before.size(), rows_of_level))) levels.push_back(point.value);
  const Points tail = before.last(std::min(before.size(), rows_of_noise));
  for (size_t index = 1; index < tail.size(); ++index)
    differences.push_back(std::abs(tail[index].value - tail[index - 1].value));
  const double noise = widest_seam * median_of(differences);
  const double from_end = std::abs(next.front().value - median_of(levels));
  const double from_start = std::abs(next.front().value - before.front().value);
  if (from_end <= noise && from_start > std::max(noise, 2 * from_end)) return Seam::goes_on;
  if (before.size() * false_start_ratio <= next.size() && from_start <= from_end + noise) return Seam::false_start;
  return from_end > noise || 4 * from_start < from_end ? Seam::jumps : Seam::unclear;
}

/// Calls `visit` with the index of each point at which the step begins again, and the seam there.
template <class Visit>
void for_each_new_count(Points points, bool is_printed, const Visit& visit) {
  for (size_t begin = 0, index = 0; index < points.size();) {
    const Points next = rising_from(points, index), before = points.subspan(begin, index - begin);
    if (index > 0 && is_return(before.front().step, before.back().step, next, is_printed) &&
        is_new_count(before.back().step, next)) {
      visit(index, seam_between(before, next));
      begin = index;
    }
    index += next.size();
  }
}

/// Discards or shifts points where the steps go back. Points that are only out of place are moved to the end.
void follow_restarts(std::vector<Point>& points, Meaning meaning, Repairs& repairs) {
  std::vector<Point> misplaced;
  auto end = points.begin();  // of those that are kept, which are in order
  int64_t offset = 0;
  for (size_t index = 0; index < points.size();) {
    const Points next = rising_from(points, index);
    index += next.size();
    if (const int64_t step = next.front().step; end != points.begin() && step + offset < end[-1].step) {
      const int64_t last = end[-1].step - offset;
      const auto overlap = std::ranges::lower_bound(points.begin(), end, step + offset, {}, &Point::step);
      Restarts reason = meaning.of_any;
      if (reason == Restarts::automatic && is_return(overlap->step - offset, last, next, meaning.is_printed)) {
        reason =
            is_new_count(last, next) && meaning.of_new_count == Restarts::append ? Restarts::append : Restarts::discard;
      }
      if (reason == Restarts::append) {
        repairs.resets.add(last, step);
        offset += last;
        if (offset > largest_step) throw InputError("the steps add up to more than the limit of ", largest_step);
      } else if (reason == Restarts::discard) {
        repairs.restarts.add(last, step);
        repairs.discarded += end - overlap;
        end = overlap;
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

bool replaced_many(const Repairs& repairs, size_t size) {
  return repairs.replaced >= static_cast<int64_t>(size / 10) + 2;
}

Meaning meaning_of_returns(Points points, Restarts restarts, bool is_printed) {
  if (restarts != Restarts::automatic) return {restarts};
  if (is_in_no_order(points)) {
    if (!is_printed) return {Restarts::sort};
    throw InputError("the step goes back all the time; name another with --step-key, or give --restarts sort");
  }
  Returns returns;
  bool goes_on = false, jumps = false, is_unclear = false;
  for_each_new_count(points, is_printed, [&](size_t index, Seam seam) {
    if (seam != Seam::false_start) returns.add(points[index - 1].step, points[index].step);
    goes_on |= seam == Seam::goes_on;
    jumps |= seam == Seam::jumps;
    is_unclear |= seam == Seam::unclear;
  });
  if (goes_on ? jumps : is_unclear) {
    throw InputError(sentence_on(returns),
                     ", and the curve does not show why. Say with --restarts whether training went ",
                     "on (append), another run began (split), or the earlier rows were abandoned (discard)");
  }
  return {restarts, goes_on ? Restarts::append : jumps ? Restarts::split : Restarts::discard, is_printed};
}

std::vector<size_t> later_runs(Points points, Meaning meaning) {
  std::vector<size_t> firsts;
  if (meaning.of_any == Restarts::split) {
    for (size_t index = 1; index < points.size(); ++index) {
      if (points[index].step < points[index - 1].step) firsts.push_back(index);
    }
  } else if (meaning.of_new_count == Restarts::split) {
    for_each_new_count(points, meaning.is_printed, [&](size_t index, Seam seam) {
      if (seam != Seam::false_start) firsts.push_back(index);
    });
  }
  return firsts;
}

void put_in_order(std::vector<Point>& points, Meaning meaning, Repairs& repairs) {
  if (meaning.of_any != Restarts::sort) follow_restarts(points, meaning, repairs);
  if (!std::ranges::is_sorted(points, {}, &Point::step)) std::ranges::stable_sort(points, {}, &Point::step);
  size_t size = 0;
  for (const Point point : points) {
    if (size > 0 && points[size - 1].step == point.step) {
      const double difference = std::abs(points[--size].value - point.value);
      repairs.replaced += difference > 0 ? 1 : 0;
      repairs.disagreement += difference;
    }
    points[size++] = point;
  }
  points.resize(size);
}

bool lost_other_curve(const Repairs& repairs, const Curve& curve) {
  constexpr double widest_disagreement = 2;  // in mean differences between rows. That of a job's ranks is about 1
  const std::vector<double>& values = curve.values;
  if (!replaced_many(repairs, values.size())) return false;
  double variation = 0;
  for (size_t index = 1; index < values.size(); ++index) variation += std::abs(values[index] - values[index - 1]);
  return repairs.disagreement / static_cast<double>(repairs.replaced) >
         widest_disagreement * variation / static_cast<double>(values.size());
}

std::vector<std::string> warnings_of(const Repairs& repairs, Restarts restarts, size_t size) {
  std::vector<std::string> warnings;
  if (restarts == Restarts::automatic && repairs.restarts.count > 0) {
    warnings.push_back(
        detail::concat(sentence_on(repairs.restarts), ", so ", repairs.discarded, " abandoned rows are left out"));
  }
  if (restarts == Restarts::automatic && repairs.resets.count > 0) {
    warnings.push_back(sentence_on(repairs.resets) + " while the curve goes on, so the later steps are added on");
  }
  if (replaced_many(repairs, size)) {
    warnings.push_back(detail::concat(repairs.replaced, " rows gave way to a later one with the same step"));
  }
  return warnings;
}

}  // namespace abrupt::logs
