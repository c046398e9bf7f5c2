#include "methods/causal/noise.hpp"

#include <ATen/TensorOperators.h>

#include <algorithm>
#include <cmath>

namespace abrupt::causal {
namespace {

constexpr int64_t least_bin_rows = 40, most_bins = 20;

/// Whether the mean size of `wide` is more than twice that of `narrow`, by three standard errors.
bool is_twice_as_wide(const at::Tensor& wide, const at::Tensor& narrow) {
  const at::Tensor excess = (wide - wide.mean()).abs() - 2 * (narrow - narrow.mean()).abs();
  return excess.mean().item<double>() > 3 * excess.std().item<double>() / std::sqrt(excess.size(0));
}

}  // namespace

ColumnNoise::ColumnNoise(const at::Tensor& fitted, const at::Tensor& residuals) {
  const at::Tensor order = fitted.argsort(/*stable=*/true, 0, false);
  const at::Tensor ascending = fitted.index_select(0, order), noise = residuals.index_select(0, order);
  const auto f = ascending.accessor<double, 1>();
  const int64_t rows = f.size(0), size = std::max(least_bin_rows, rows / most_bins);
  const double rounding = 1e-5 * (f[rows - 1] - f[0]);  // rows with the same causes stay in one bin
  for (int64_t first = 0, end = std::min(size, rows); end <= rows; ++end) {
    const bool can_cut = end - first >= size && rows - end >= size && f[end] - f[end - 1] > rounding;
    if (!can_cut && end < rows) continue;
    const at::Tensor bin = noise.slice(0, first, end), sorted = std::get<0>((bin - bin.mean()).sort());
    bins_.emplace_back(sorted.const_data_ptr<double>(), sorted.const_data_ptr<double>() + sorted.numel());
    if (end < rows) cuts_.push_back((f[end - 1] + f[end]) / 2);
    first = end;
  }
  const at::Tensor lowest = noise.slice(0, 0, rows / 4), highest = noise.slice(0, rows - rows / 4);
  depends_on_f_ = is_twice_as_wide(lowest, highest) || is_twice_as_wide(highest, lowest);
}

double ColumnNoise::quantile(double fitted, double share) const {
  const std::vector<double>& bin = bins_[std::ranges::upper_bound(cuts_, fitted) - cuts_.begin()];
  return bin[std::min(static_cast<size_t>(share * static_cast<double>(bin.size())), bin.size() - 1)];
}

}  // namespace abrupt::causal
