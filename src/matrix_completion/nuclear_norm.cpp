#include "abrupt/matrix_completion/nuclear_norm.hpp"

#include <Eigen/Core>
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "abrupt/core/error.hpp"

namespace abrupt {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Functions of the singular values of a wide matrix A, through the eigenvalues of A Aᵀ. That is several times faster
/// than an SVD, and blurs only singular values under 1e-8 of the largest. Lazy products suit small matrices.
class Spectrum {
 public:
  VectorXd singular_values(const MatrixXd& matrix) {
    decompose(matrix, Eigen::EigenvaluesOnly);
    return values_;
  }

  /// Lowers every singular value by `amount`, or to zero.
  void shrink(const MatrixXd& matrix, double amount, MatrixXd& result) {
    decompose(matrix, Eigen::ComputeEigenvectors);
    const Index kept = (values_.array() > amount).count();
    const auto vectors = solver_.eigenvectors().rightCols(kept);
    projected_.noalias() = vectors.transpose().lazyProduct(matrix);
    projected_.array().colwise() *= 1 - amount / values_.tail(kept).array();
    result.noalias() = vectors.lazyProduct(projected_);
  }

 private:
  void decompose(const MatrixXd& matrix, int parts) {
    gram_.noalias() = matrix.lazyProduct(matrix.transpose());
    values_ = solver_.compute(gram_, parts).eigenvalues().cwiseMax(0).cwiseSqrt();
  }

  Eigen::SelfAdjointEigenSolver<MatrixXd> solver_;
  MatrixXd gram_, projected_;
  VectorXd values_;  // ascending
};

/// Anderson's acceleration of the iteration x ← x + move(x): it goes to the mix of the last few points whose moves
/// cancel best.
class Anderson {
 public:
  explicit Anderson(Index size) : move_changes_(size, memory), target_changes_(size, memory) {}

  void forget() { count_ = -1; }

  void advance(MatrixXd& point, const MatrixXd& move) {
    point += move;
    if (count_ == memory) count_ = 0;
    count_ = count_ >= 0 && remember(point, move) ? count_ + 1 : 0;
    last_move_ = move;
    last_target_ = point;
    for (Index index = 0; index < count_; ++index) {
      point.reshaped() -= move_changes_.col(index).dot(move.reshaped()) * target_changes_.col(index);
    }
  }

 private:
  static constexpr Index memory = 8;

  /// Keeps the changes of the move orthonormal, so that least squares is a projection. False if this adds nothing.
  bool remember(const MatrixXd& target, const MatrixXd& move) {
    auto move_change = move_changes_.col(count_), target_change = target_changes_.col(count_);
    move_change = (move - last_move_).reshaped();
    target_change = (target - last_target_).reshaped();
    const double negligible = std::max(1e-4 * move_change.norm(), 1e-6 * move.norm());
    for (Index index = 0; index < count_; ++index) {
      const double overlap = move_changes_.col(index).dot(move_change);
      move_change -= overlap * move_changes_.col(index);
      target_change -= overlap * target_changes_.col(index);
    }
    const double length = move_change.norm();
    if (length <= negligible) return false;
    move_change /= length;
    target_change /= length;
    return true;
  }

  MatrixXd move_changes_, target_changes_, last_move_, last_target_;
  Index count_ = -1;  // of changes kept; -1 before there is a last point
};

/// Minimise ‖X‖∗ + ‖observed ∘ (X − values)‖² / (2 slack); a slack of 0 makes the second term a constraint.
/// Its dual: maximise ⟨Y, values⟩ − slack ‖Y‖² / 2 over Y that are 0 where hidden and have no singular value above 1.
struct Problem {
  MatrixXd values;    // wide, 0 where hidden
  MatrixXd observed;  // 1 or 0
  double slack = 0;
};

struct Solution {
  MatrixXd matrix;
  double norm = 0;
  double gap = 0;
  int64_t iterations = 0;
};

/// Makes a primal and a dual point feasible. The optimum lies between their objectives.
Solution certify(const Problem& problem, const MatrixXd& low_rank, MatrixXd dual, Spectrum& spectrum) {
  const auto& [values, observed, slack] = problem;
  Solution solution;
  dual.array() *= observed.array();
  solution.matrix = (observed.array() > 0).select(values - slack * dual, low_rank);
  solution.norm = spectrum.singular_values(solution.matrix).sum();
  const double upper = solution.norm + slack * dual.squaredNorm() / 2;
  dual /= std::max(1.0, spectrum.singular_values(dual).maxCoeff());
  const double lower = dual.cwiseProduct(values).sum() - slack * dual.squaredNorm() / 2;
  solution.gap = std::max(0.0, (upper - lower) / solution.norm);
  return solution;
}

/// By how much to change the step so that the primal and the dual residual, the two parts of a move, are alike.
double rebalance(const MatrixXd& move, const MatrixXd& observed) {
  const double primal_share = move.cwiseProduct(observed).squaredNorm() / move.squaredNorm();
  if (primal_share > 0.9) return 0.25;
  return primal_share < 0.1 ? 4 : 1;
}

/// Douglas–Rachford splitting. Its point is a low-rank matrix plus `step` times a subgradient of that matrix's norm.
Solution solve(const Problem& problem, const NuclearNormOptions& options) {
  const auto& [values, observed, slack] = problem;
  Spectrum spectrum;
  if (spectrum.singular_values(values).maxCoeff() <= slack) return {MatrixXd::Zero(values.rows(), values.cols())};

  Anderson anderson(values.size());
  MatrixXd point = values, low_rank, move, plain_point;
  // A step under the slack gains nothing, and one near rounding error would drown the subgradient.
  const double longest_step = 10 * values.norm(), shortest_step = std::max(slack, 1e-6 * values.norm());
  double step = std::max(values.norm() / 10, shortest_step);
  double last_distance = infinity;
  double promising = 10 * options.tolerance;  // the distance, in steps, under which a certificate is worth its cost
  int64_t next_rebalance = 5;                 // ever more rarely, so that the method settles
  for (int64_t iteration = 1;; ++iteration) {
    spectrum.shrink(point, step, low_rank);
    move = low_rank - point;
    move += step / (step + slack) * observed.cwiseProduct(values - low_rank - move);
    const double distance = move.norm();

    if (distance <= promising * step || iteration == options.max_iterations) {
      Solution solution = certify(problem, low_rank, (point - low_rank) / step, spectrum);
      solution.iterations = iteration;
      if (solution.gap <= options.tolerance || iteration == options.max_iterations) return solution;
      promising = distance / step * std::clamp(1.5 * options.tolerance / solution.gap, 0.1, 0.9);
    }

    double factor = 1;
    if (iteration >= next_rebalance && distance <= last_distance) {
      factor = std::clamp(step * rebalance(move, observed), shortest_step, longest_step) / step;
      next_rebalance = iteration + iteration / 10 + 5;
    }
    if (distance > last_distance) {
      point = plain_point;  // a plain move never makes the next one longer, so acceleration has failed
    } else if (std::abs(factor - 1) > 0.1) {
      point = low_rank + factor * (point - low_rank);
      step *= factor;
    } else {
      last_distance = distance;
      plain_point = point + move;
      anderson.advance(point, move);
      continue;
    }
    anderson.forget();
    last_distance = infinity;
  }
}

/// A matrix as the solver takes it: wide, and divided by a power of two so that its entries are near 1.
struct Normalized {
  MatrixXd entries;
  int exponent = 0;
};

MatrixXd times_power_of_two(const MatrixXd& matrix, int exponent) {
  return matrix.unaryExpr([exponent](double entry) { return std::ldexp(entry, exponent); });
}

Normalized normalize(const Matrix& matrix) {
  const auto& [rows, columns, entries] = matrix;
  if (rows < 1 || columns < 1) throw InputError("a matrix needs a row and a column, but is ", rows, " × ", columns);
  if (rows > nuclear_norm_entry_limit / columns) {
    throw InputError("the nuclear-norm solver takes up to ", nuclear_norm_entry_limit, " entries, but the matrix is ",
                     rows, " × ", columns);
  }
  if (std::ssize(entries) != rows * columns) {
    throw InputError("a ", rows, " × ", columns, " matrix has ", rows * columns, " entries, not ", entries.size());
  }
  double largest = 0;
  for (const double entry : entries) largest = std::fmax(largest, std::abs(entry));
  if (std::isinf(largest)) throw InputError("the entries of a matrix must be finite, or NaN where hidden");
  Normalized normalized{Eigen::Map<const RowMajor>(entries.data(), rows, columns),
                        largest > 0 ? std::ilogb(largest) : 0};
  normalized.entries = times_power_of_two(normalized.entries, -normalized.exponent);
  if (rows > columns) normalized.entries.transposeInPlace();
  return normalized;
}

void check(const NuclearNormOptions& options) {
  if (!std::isfinite(options.penalty) || options.penalty < 0) {
    throw InputError("the penalty on the nuclear norm is ", options.penalty, "; it must be finite, and 0 or more");
  }
  if (!(options.tolerance >= 1e-7))
    throw InputError("the tolerance is ", options.tolerance, "; it must be 1e-7 or more");
  if (options.max_iterations < 1)
    throw InputError("max_iterations is ", options.max_iterations, "; it must be 1 or more");
}

}  // namespace

double nuclear_norm(const Matrix& matrix) {
  const auto [entries, exponent] = normalize(matrix);
  if (entries.hasNaN()) throw InputError("a matrix with a hidden entry has no nuclear norm");
  return std::ldexp(Spectrum().singular_values(entries).sum(), exponent);
}

NuclearNormSummary minimize_nuclear_norm(const Matrix& matrix, const NuclearNormOptions& options) {
  check(options);
  const auto [entries, exponent] = normalize(matrix);
  Problem problem{entries.array().isNaN().select(0, entries), entries.array().isFinite().cast<double>()};
  problem.slack = std::ldexp(options.penalty * problem.observed.sum() / 2, -exponent);
  Solution solution = solve(problem, options);

  if (matrix.rows > matrix.columns) solution.matrix.transposeInPlace();
  Matrix completed = matrix;
  Eigen::Map<RowMajor>(completed.entries.data(), matrix.rows, matrix.columns) =
      times_power_of_two(solution.matrix, exponent);
  return {.completed = std::move(completed),
          .nuclear_norm = std::ldexp(solution.norm, exponent),
          .gap = solution.gap,
          .iterations = solution.iterations,
          .converged = solution.gap <= options.tolerance};
}

}  // namespace abrupt
