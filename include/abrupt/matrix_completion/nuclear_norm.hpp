#pragma once

#include <cstdint>
#include <vector>

namespace abrupt {

/// A small dense matrix, row by row. NaN marks a hidden entry.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<double> entries;
};

/// The most entries that `nuclear_norm` and `minimize_nuclear_norm` take: 256 × 256.
inline constexpr int64_t nuclear_norm_entry_limit = 65'536;

struct NuclearNormOptions {
  /// λ in (mean squared error on observed entries) + λ ‖X‖∗. At 0 the observed entries are kept exactly.
  double penalty = 0;
  /// The `gap` at which to stop: 1e-7 or more.
  double tolerance = 1e-5;
  int64_t max_iterations = 10'000;
};

struct NuclearNormSummary {
  Matrix completed;
  double nuclear_norm = 0;
  /// The duality gap, as a share of the objective's nuclear-norm term: no matrix is better by more than this.
  double gap = 0;
  int64_t iterations = 0;
  bool converged = false;  ///< whether `gap` is within the tolerance
};

/// The sum of the singular values of a matrix with no hidden entry, to about 1e-7 of it.
double nuclear_norm(const Matrix& matrix);

/// Fills the hidden entries so that the nuclear norm, or the penalised error, is least. A row or column with no
/// observed entry comes out as zeros.
NuclearNormSummary minimize_nuclear_norm(const Matrix& matrix, const NuclearNormOptions& options = {});

}  // namespace abrupt
