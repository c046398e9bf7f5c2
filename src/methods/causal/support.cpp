#include "methods/causal/support.hpp"

#include <ATen/TensorOperators.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

namespace abrupt::causal {
namespace {

/// A column has levels if it has at most this many values, and each fills three rows on average.
constexpr int64_t most_levels = 10, rows_a_level = 3;

std::vector<double> levels_of(const at::Tensor& column) {
  const int64_t most = std::min(most_levels, column.size(0) / rows_a_level);
  const auto cells = column.accessor<double, 1>();
  std::set<double> values;
  for (int64_t row = 0; row < cells.size(0); ++row) {
    values.insert(cells[row]);
    if (std::ssize(values) > most) return {};
  }
  return {values.begin(), values.end()};
}

/// Whether the cells pile up at an extreme, as at the end of a scale: a twentieth of them, and at least three.
bool piles_up(const at::Tensor& column, double extreme) {
  return (column == extreme).sum().item<int64_t>() >= std::max<int64_t>(3, column.size(0) / 20);
}

}  // namespace

Support::Support(const at::Tensor& column)
    : least_(column.min().item<double>()),
      greatest_(column.max().item<double>()),
      floor_(least_ >= 0 ? 0 : -std::numeric_limits<double>::infinity()),
      ceiling_(std::numeric_limits<double>::infinity()),
      levels_(levels_of(column)),
      is_whole_(column.equal(column.round())) {
  if (least_ >= 0 && greatest_ <= 100) ceiling_ = greatest_ <= 1 ? 1 : 100;  // a share, or a percentage
  if (greatest_ <= 0) ceiling_ = 0;
  if (!levels_.empty() || piles_up(column, least_)) floor_ = least_;
  if (!levels_.empty() || piles_up(column, greatest_)) ceiling_ = greatest_;
}

double Support::snap(double value, double uniform) const {
  if (levels_.empty() && is_whole_) value = std::floor(value + uniform);
  if (value <= floor_) return least_;
  if (value >= ceiling_) return greatest_;
  if (levels_.empty()) return value;
  const auto above = std::ranges::upper_bound(levels_, value), below = std::prev(above);
  return value + uniform * (*above - *below) >= *above ? *above : *below;
}

}  // namespace abrupt::causal
