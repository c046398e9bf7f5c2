#include "abrupt/matrix_completion/nuclear_norm.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "abrupt/core/error.hpp"
#include "abrupt/core/random.hpp"

namespace abrupt {
namespace {

constexpr double hidden = std::numeric_limits<double>::quiet_NaN();

void expect_entries(const Matrix& matrix, const std::vector<double>& expected, double tolerance) {
  ASSERT_EQ(matrix.entries.size(), expected.size());
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_NEAR(matrix.entries[index], expected[index], tolerance) << "entry " << index;
  }
}

Matrix low_rank(int64_t rows, int64_t columns, int rank, Random& random) {
  Matrix matrix{rows, columns, std::vector<double>(rows * columns)};
  for (int term = 0; term < rank; ++term) {
    std::vector<double> right(columns);
    for (double& entry : right) entry = random.normal();
    for (int64_t row = 0; row < rows; ++row) {
      const double left = random.normal();
      for (int64_t column = 0; column < columns; ++column)
        matrix.entries[row * columns + column] += left * right[column];
    }
  }
  return matrix;
}

Matrix hide(Matrix matrix, double probability, Random& random) {
  for (double& entry : matrix.entries) {
    if (random.uniform() < probability) entry = hidden;
  }
  return matrix;
}

TEST(NuclearNorm, IsTheSumOfTheSingularValues) {
  EXPECT_NEAR(nuclear_norm({3, 2, {0, -4, 3, 0, 0, 0}}), 7, 1e-6);
  EXPECT_NEAR(nuclear_norm({2, 2, {1, 2, 3, 4}}), std::sqrt(30 + 2 * 2), 1e-6);  // √(‖A‖² + 2 |det A|)
  EXPECT_NEAR(nuclear_norm({1, 2, {3e200, 4e200}}), 5e200, 1e194);
}

TEST(NuclearNorm, TheLeastNormNeedNotHaveTheLeastRank) {
  // By the formula above the norm of [1 2; 2 x] is √(9 + x² + 2 |x − 4|): least at x = 1, while rank 1 needs 4.
  const auto summary = minimize_nuclear_norm({2, 2, {1, 2, 2, hidden}}, {.tolerance = 1e-7});
  expect_entries(summary.completed, {1, 2, 2, 1}, 2e-3);
  EXPECT_NEAR(summary.nuclear_norm, 4, 1e-6);
}

TEST(NuclearNorm, RecoversAWellObservedLowRankMatrixOfEitherShape) {
  Random random(0, "recovery");
  for (const Matrix& truth : {low_rank(20, 30, 2, random), low_rank(30, 20, 2, random)}) {
    expect_entries(minimize_nuclear_norm(hide(truth, 0.2, random)).completed, truth.entries, 1e-2);
  }
}

TEST(NuclearNorm, APenaltyLowersTheSingularValuesOfAFullMatrix) {
  // Each by λ × entries / 2 = 1.5, or to zero.
  const Matrix matrix{2, 3, {5, 0, 0, 0, 0, -1}};
  const auto summary = minimize_nuclear_norm(matrix, {.penalty = 0.5});
  expect_entries(summary.completed, {3.5, 0, 0, 0, 0, 0}, 1e-3);
  expect_entries(minimize_nuclear_norm(matrix, {.penalty = 2}).completed, {0, 0, 0, 0, 0, 0}, 0);
}

TEST(NuclearNorm, ConvergesAndKeepsObservedEntriesAtAnyShapeAndScale) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed, "shapes");
    const int64_t rows = 1 + random.below(8), columns = 1 + random.below(8);
    const Matrix matrix = hide(low_rank(rows, columns, 2, random), 0.4, random);
    const double scale = std::pow(10, random.below(401) - 200);
    Matrix scaled = matrix;
    for (double& entry : scaled.entries) entry *= scale;
    for (const double penalty : {0.0, 1e-3, 0.1}) {
      const auto plain = minimize_nuclear_norm(matrix, {.penalty = penalty});
      const auto summary = minimize_nuclear_norm(scaled, {.penalty = penalty * scale});
      ASSERT_TRUE(plain.converged && summary.converged) << "seed " << seed;
      EXPECT_NEAR(summary.nuclear_norm / scale, plain.nuclear_norm, 1e-3 * plain.nuclear_norm);
      for (size_t index = 0; penalty == 0 && index < scaled.entries.size(); ++index) {
        EXPECT_TRUE(std::isnan(scaled.entries[index]) || summary.completed.entries[index] == scaled.entries[index]);
      }
    }
  }
}

TEST(NuclearNorm, WhatNothingIsKnownAboutIsZero) {
  expect_entries(minimize_nuclear_norm({1, 3, {3, hidden, 4}}).completed, {3, 0, 4}, 1e-9);
  expect_entries(minimize_nuclear_norm({3, 2, {1, 2, hidden, hidden, 3, 4}}).completed, {1, 2, 0, 0, 3, 4}, 1e-9);
  for (const double entry : {0.0, hidden}) {
    const auto summary = minimize_nuclear_norm({1, 2, {entry, hidden}});
    expect_entries(summary.completed, {0, 0}, 0);
    EXPECT_TRUE(summary.converged);
  }
}

TEST(NuclearNorm, AnEarlyStopSaysSoAndItsGapBoundsItsError) {
  Random random(0, "early");
  const Matrix matrix = hide(low_rank(7, 7, 2, random), 0.4, random);
  const auto early = minimize_nuclear_norm(matrix, {.max_iterations = 3});
  EXPECT_FALSE(early.converged);
  EXPECT_EQ(early.iterations, 3);
  const double optimum = minimize_nuclear_norm(matrix).nuclear_norm;
  EXPECT_GT(early.nuclear_norm, optimum);
  EXPECT_LE(early.nuclear_norm * (1 - early.gap), optimum);
}

TEST(NuclearNorm, RefusesBadMatricesAndOptions) {
  EXPECT_THROW(minimize_nuclear_norm({}), InputError);
  EXPECT_THROW(minimize_nuclear_norm({2, 2, {1, 2, 3}}), InputError);
  EXPECT_THROW(minimize_nuclear_norm({1, 1, {INFINITY}}), InputError);
  EXPECT_THROW(minimize_nuclear_norm({257, 256, std::vector<double>(257 * 256)}), InputError);
  EXPECT_THROW(minimize_nuclear_norm({INT64_MAX, 2, {}}), InputError);
  EXPECT_THROW(nuclear_norm({1, 1, {hidden}}), InputError);
  const Matrix one{1, 1, {1}};
  EXPECT_THROW(minimize_nuclear_norm(one, {.penalty = -1}), InputError);
  EXPECT_THROW(minimize_nuclear_norm(one, {.tolerance = 0}), InputError);
  EXPECT_THROW(minimize_nuclear_norm(one, {.max_iterations = 0}), InputError);
}

}  // namespace
}  // namespace abrupt
