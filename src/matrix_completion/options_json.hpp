#pragma once

#include <memory>
#include <vector>

#include "abrupt/core/fields.hpp"
#include "abrupt/matrix_completion/task.hpp"

namespace abrupt {

/// The options that draw only the size that a held-out split has.
MatrixCompletionOptions matrices_in(const MatrixCompletionOptions& options, const std::string& split);

double factor_variance(const MatrixCompletionOptions& options);

/// The rows of U and then those of V: the first that an example draws from its random numbers.
std::vector<double> draw_factors(Random& random, const MatrixCompletionOptions& options);

/// Reads the keys that say which matrices are drawn, and how they are hidden.
void read_matrices(Fields& fields, MatrixCompletionOptions& options);

}  // namespace abrupt
