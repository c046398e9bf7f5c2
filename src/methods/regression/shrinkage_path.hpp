#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace abrupt::solvers {

/// The weights that have the least error for their dual norm, from least squares down to 0. Every robust optimum is
/// among them. All tensors are fp64 on the CPU.
class ShrinkagePath {
 public:
  struct Point {
    at::Tensor weights;
    double excess = 0;  ///< of the mean squared error, over that of least squares
    double norm = 0;    ///< the dual norm
    double slope = 0;   ///< the weights minimise `excess` / 2 + `slope` × `norm`
  };

  /// `covariance` is positive definite, and `cross` is that of the features with the target. The dual norm is
  /// √(wᵀ `dual` w), or the l1 norm if `dual` is undefined.
  ShrinkagePath(at::Tensor covariance, at::Tensor cross, at::Tensor dual);

  const at::Tensor& least_squares() const { return least_squares_; }

  /// The point at which `rising` goes from negative to positive, which it does once; else the path's end.
  Point root_of(const std::function<double(const Point&)>& rising) const;

 private:
  Point at_penalty(double penalty, const at::Tensor& start) const;
  double excess_of(const at::Tensor& weights) const;

  at::Tensor covariance_, cross_, dual_, least_squares_;
};

/// The norm that `ShrinkagePath` describes, of each row of `weights`.
at::Tensor dual_norm(const at::Tensor& weights, const at::Tensor& dual);

}  // namespace abrupt::solvers
