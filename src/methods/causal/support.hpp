#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace abrupt::causal {

/// The values that a column can have, as far as its cells tell.
class Support {
 public:
  explicit Support(const at::Tensor& column);

  double least() const { return least_; }
  double greatest() const { return greatest_; }
  /// The column's values in ascending order, if it repeats a few. Otherwise none.
  const std::vector<double>& levels() const { return levels_; }

  /// A value that the column can have, near `value`. Between two levels or whole numbers, a `uniform` draw from (0, 1)
  /// chooses one, so that the mean stays `value`.
  double snap(double value, double uniform) const;

 private:
  double least_, greatest_;  // of the cells
  double floor_, ceiling_;   // that the column cannot pass; infinite where there is none
  std::vector<double> levels_;
  bool is_whole_;
};

}  // namespace abrupt::causal
