#pragma once

#include <vector>

#include "abrupt/matrix_completion/task.hpp"

namespace abrupt {

/// The probability that an entry of U Vᵀ, rounded to hundredths and clamped, is each of −`largest` … `largest` of
/// those.
std::vector<double> entry_distribution(const MatrixCompletionOptions& options, int64_t largest);

}  // namespace abrupt
