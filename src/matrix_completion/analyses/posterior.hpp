#pragma once

#include <span>
#include <vector>

#include "abrupt/matrix_completion/task.hpp"

namespace abrupt::analysis {

/// Estimates the mean of U Vᵀ under the task's own prior, given the entries of `shown` that are not NaN, by one chain
/// of Hamiltonian Monte Carlo. It starts from `factors`, the rows of U and then of V, which must be a draw from that
/// posterior, as the true ones are.
std::vector<double> posterior_mean(const MatrixCompletionOptions& task, std::span<const double> shown,
                                   std::vector<double> factors, Random& random, int64_t trajectories = 8);

}  // namespace abrupt::analysis
