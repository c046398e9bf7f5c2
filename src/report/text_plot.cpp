#include "report/text_plot.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>

#include "abrupt/core/error.hpp"

namespace abrupt {
namespace {

constexpr int rows = 11;
constexpr int columns = 60;
constexpr int margin = 9;  // holds any number of three digits, such as -1.23e-05

/// Maps values to rows, with the highest in row 0.
struct Scale {
  double low;
  double high;
  bool logarithmic = false;

  double warp(double value) const { return logarithmic ? std::log(value) : value / 2; }  // halves cannot overflow
  int row(double value) const {
    const double span = warp(high) - warp(low);
    return span > 0 ? static_cast<int>(std::lround((warp(high) - warp(std::min(value, high))) / span * (rows - 1)))
                    : rows / 2;
  }
};

/// A scale that holds the curve and its floors. As in the report, a drop is drawn on a linear one that is fitted to its
/// plateau, which leaves the first fall of a loss above it.
Scale fitting_scale(const Curve& curve, const std::vector<Floor>& floors, const std::vector<Drop>& drops) {
  auto [low, high] = std::ranges::minmax(curve.values);
  const auto drop = std::ranges::find(drops, curve.metric, &Drop::metric);
  if (drop != drops.end() && low >= 0) {
    const auto from = std::ranges::lower_bound(curve.steps, drop->plateau_start) - curve.steps.begin();
    high =
        std::min(high, 1.4 * std::accumulate(curve.values.begin() + from, curve.values.end(), low, std::ranges::max));
  }
  for (const Floor& floor : floors) {
    if (floor.metric != curve.metric) continue;
    low = std::min(low, floor.value);
    high = std::max(high, floor.value);
  }
  return {low, high, drop == drops.end() && low > 0 && high > 30 * low};
}

std::string rounded(double value) { return detail::concat(std::setprecision(3), value); }

}  // namespace

std::string text_plot(const Curve& curve, const std::vector<Floor>& floors, const std::vector<Drop>& drops) {
  if (curve.steps.size() < 2) return "";
  const int64_t first = curve.steps.front();
  const int64_t last = curve.steps.back();
  const auto column_of = [&](int64_t step) {
    const double share = static_cast<double>(step - first) / static_cast<double>(last - first);
    return static_cast<int>(std::lround(std::clamp(share, 0.0, 1.0) * (columns - 1)));
  };
  const Scale scale = fitting_scale(curve, floors, drops);

  std::vector<std::string> canvas(rows, std::string(columns, ' '));
  std::vector<std::string> labels(rows);
  labels[scale.row(scale.high)] = (std::ranges::max(curve.values) > scale.high ? ">" : "") + rounded(scale.high);
  labels[scale.row(scale.low)] = rounded(scale.low);
  std::string title = curve.metric + (scale.logarithmic ? " (log scale)" : "");
  for (const Floor& floor : floors) {
    if (floor.metric != curve.metric) continue;
    canvas[scale.row(floor.value)].assign(columns, '-');
    labels[scale.row(floor.value)] = rounded(floor.value);
    title += "   --- " + floor.name;
  }

  // The lines between points, sampled finely enough to leave no gap in a sheer fall.
  for (size_t index = 1; index < curve.steps.size(); ++index) {
    const int column = column_of(curve.steps[index - 1]);
    const int row = scale.row(curve.values[index - 1]);
    const int across = column_of(curve.steps[index]) - column;
    const int down = scale.row(curve.values[index]) - row;
    const int length = std::max({across, std::abs(down), 1});
    for (int along = 0; along <= length; ++along) {
      const double share = static_cast<double>(along) / length;
      canvas[row + std::lround(share * down)][column + std::lround(share * across)] = '*';
    }
  }

  std::string axis(columns, '-');
  for (const Drop& drop : drops) {
    if (drop.metric == curve.metric) axis[column_of(drop.step)] = '^';
  }
  if (axis.find('^') != std::string::npos) title += "   ^ drop";

  std::string text = detail::concat(std::string(margin + 2, ' '), title, '\n');
  for (int row = 0; row < rows; ++row) {
    canvas[row].erase(canvas[row].find_last_not_of(' ') + 1);
    text += detail::concat(std::setw(margin), labels[row], " |", canvas[row], '\n');
  }
  text += detail::concat(std::setw(margin + 2), "+", axis, '\n');
  return text + detail::concat(std::setw(margin), "step", "  ", std::left, std::setw(columns / 2), first, std::right,
                               std::setw(columns / 2), last, '\n');
}

}  // namespace abrupt
