#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace abrupt::causal {

/// The noise of one column, which may be wider or more skewed at some values of f than at others.
class ColumnNoise {
 public:
  /// From f and the residual at each of some rows.
  ColumnNoise(const at::Tensor& fitted, const at::Tensor& residuals);

  /// A quantile of the residuals of the rows whose f is near `fitted`. The mean over all quantiles is 0.
  double quantile(double fitted, double share) const;

  /// Whether the noise is clearly more than twice as wide at one end of f's range as at the other.
  bool depends_on_f() const { return depends_on_f_; }

 private:
  std::vector<double> cuts_;               // the values of f between the bins, ascending
  std::vector<std::vector<double>> bins_;  // each with its residuals, centred and ascending
  bool depends_on_f_ = false;
};

}  // namespace abrupt::causal
