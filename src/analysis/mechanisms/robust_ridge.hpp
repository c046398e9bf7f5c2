#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

// An attacker moves the features by up to a radius in l2, against each value in turn. A linear map *survives* a radius
// if its error then stays below some limit.

namespace abrupt::solvers {

/// The largest radius under which Σ (|residual| + radius × norm)² stays within `limit`; 0 if there is none. The first
/// three are Σ residual², Σ |residual| × norm and Σ norm², entry by entry.
at::Tensor survived_radius(const at::Tensor& errors, const at::Tensor& products, const at::Tensor& norms,
                           const at::Tensor& limit);

/// For each group of `widths` values, the weights that keep half of the explained variance up to the largest radius, if
/// the residuals are Gaussian. `cross` is [feature, value], as the result is, and `variances` [value].
at::Tensor most_robust_weights(const at::Tensor& covariance, const at::Tensor& cross, const at::Tensor& variances,
                               const std::vector<int64_t>& widths);

}  // namespace abrupt::solvers
