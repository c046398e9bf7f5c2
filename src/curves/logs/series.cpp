#include "curves/logs/series.hpp"

#include <algorithm>

namespace abrupt::logs {

void Series::add_thinly(Point point) {
  constexpr size_t most_kept = 1 << 14;
  if (points_.size() >= settled_ + stretch_) keep_extremes(settled_, stretch_);
  if (settled_ >= most_kept) {
    keep_extremes(1, 4);
    stretch_ *= 2;
  }
  add(point);
}

void Series::keep_extremes(size_t first, size_t stretch) {
  const size_t size = points_.size();
  settled_ = first;
  for (; first < size; first += stretch) {
    const auto [lowest, highest] = std::ranges::minmax_element(
        &points_[first], points_.data() + std::min(first + stretch, size), {}, &Point::value);
    points_[settled_++] = *std::min(lowest, highest);
    if (lowest != highest) points_[settled_++] = *std::max(lowest, highest);
  }
  points_.resize(settled_);
  thinned_ += size - settled_;
}

void Series::restart_at(int64_t step) {
  // A resumed run may log the step of its checkpoint again, which is no news.
  if (!points_.empty() && points_.back().step > step) repairs_.restarts.add(points_.back().step, step);
  for (; !points_.empty() && points_.back().step >= step; points_.pop_back()) ++repairs_.discarded;
}

std::vector<Series::Part> Series::take_runs(const std::string& metric, Meaning meaning) {
  const std::vector<size_t> firsts = later_runs(points_, meaning);
  std::vector<Part> parts(firsts.size() + 1);
  parts.front().repairs = repairs_;
  for (size_t index = parts.size(); index-- > 0;) {
    std::vector<Point> points;
    if (index == 0) {
      points.swap(points_);
    } else {
      points.assign(points_.begin() + static_cast<ptrdiff_t>(firsts[index - 1]), points_.end());
      points_.resize(firsts[index - 1]);
    }
    put_in_order(points, meaning, parts[index].repairs);
    Curve& curve =
        parts[index].curve = {metric, std::vector<int64_t>(points.size()), std::vector<double>(points.size())};
    std::ranges::transform(points, curve.steps.begin(), &Point::step);
    std::ranges::transform(points, curve.values.begin(), &Point::value);
  }
  return parts;
}

}  // namespace abrupt::logs
