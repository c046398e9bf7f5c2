#pragma once

#include <ATen/core/Tensor.h>

namespace abrupt::causal {

constexpr int64_t statistics_per_pair = 110;

/// Describes each ordered pair of variables of standardized tables [table, variable, sample], as [table, variable,
/// variable, statistic]. Each variable is regressed on all the others. A leaf's residual is its own noise, whereas a
/// parent's residual holds its children's noise too, and the statistics show that difference.
at::Tensor pair_statistics(const at::Tensor& tables);

}  // namespace abrupt::causal
