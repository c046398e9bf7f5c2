#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/vector.hpp"

namespace abrupt::ops::cpu {
namespace {

inline Vector standardize(Vector input, RowScale scale) { return (input - scale.mean) * scale.inverse_deviation; }

/// The mean over a row of `term(column, lane count)`, which must be zero in the lanes past the count.
[[gnu::always_inline]] inline float row_mean(int64_t columns, const auto& term) {
  Vector sum = {};
  each_vector(columns, [&](int64_t column, auto count) { sum += term(column, count); });
  return sum_lanes(sum)[0] * (1.F / static_cast<float>(columns));
}

/// A row's statistics are one long chain of dependent steps. Taking each step on several rows overlaps the chains.
constexpr int64_t norm_rows = 8;

[[gnu::flatten]] inline void normalize(const Norm& norm, const Matrix& input, const Matrix& output, RowScale* scales) {
  const int64_t columns = input.columns;
  for (int64_t first = 0; first < input.rows; first += norm_rows) {
    const int64_t end = smaller(first + norm_rows, input.rows);
    for (int64_t row = first; row < end; ++row) {
      const auto entry = [&](int64_t column, auto count) { return load(input.row(row) + column, count); };
      scales[row].mean = norm.centred ? row_mean(columns, entry) : 0;
    }
    for (int64_t row = first; row < end; ++row) {
      const float variance = row_mean(columns, [&](int64_t column, auto count) {
        const Vector deviation = keep(load(input.row(row) + column, count) - scales[row].mean, count);
        return deviation * deviation;
      });
      // Once the variance overflows the row must turn to NaN, not to zeros that hide the divergence.
      scales[row].inverse_deviation = 1 / __builtin_sqrtf(variance + norm.epsilon) + (variance - variance);  // NOLINT
    }
    for (int64_t row = first; row < end; ++row) {
      const RowScale scale = scales[row];
      each_vector(columns, [&](int64_t column, auto count) {
        const Vector bias = norm.bias != nullptr ? load(norm.bias + column, count) : Vector{};
        const Vector standard = standardize(load(input.row(row) + column, count), scale);
        store(output.row(row) + column, fma(standard, load(norm.weight + column, count), bias), count);
      });
    }
  }
}

/// With s the standardized row and g the gradient at s, the input's is (g − mean(g) − s mean(g s)) / deviation.
[[gnu::flatten]] inline void normalize_backward(const Norm& norm, const Matrix& input, const RowScale* scales,
                                                const Matrix& gradient, const Matrix& addend,
                                                const Matrix& input_gradient) {
  const auto standard = [&](int64_t row, int64_t column, auto count) {
    return standardize(load(input.row(row) + column, count), scales[row]);
  };
  const auto weighted = [&](int64_t row, int64_t column, auto count) {
    return load(gradient.row(row) + column, count) * load(norm.weight + column, count);
  };
  const float per_column = 1.F / static_cast<float>(input.columns);
  for (int64_t first = 0; first < input.rows; first += norm_rows) {
    const int64_t end = smaller(first + norm_rows, input.rows);
    Vector shift[norm_rows], stretch[norm_rows];
    for (int64_t row = first; row < end; ++row) {
      Vector sum = {}, dot = {};
      each_vector(input.columns, [&](int64_t column, auto count) {
        sum += weighted(row, column, count);
        dot = fma(weighted(row, column, count), standard(row, column, count), dot);
      });
      shift[row - first] = norm.centred ? sum_lanes(sum) * per_column : Vector{};
      stretch[row - first] = sum_lanes(dot) * per_column;
    }
    for (int64_t row = first; row < end; ++row) {
      each_vector(input.columns, [&](int64_t column, auto count) {
        const Vector projected =
            fma(standard(row, column, count), -stretch[row - first], weighted(row, column, count) - shift[row - first]);
        const Vector rest = addend.data != nullptr ? load(addend.row(row) + column, count) : Vector{};
        store(input_gradient.row(row) + column, fma(projected, splat(scales[row].inverse_deviation), rest), count);
      });
    }
  }
}

/// Adds `term(row, column, lane count)` over all rows to `sums`.
[[gnu::always_inline]] inline void add_terms(int64_t rows, int64_t columns, float* sums, const auto& term) {
  constexpr int group = 4;  // vectors of columns summed side by side
  int64_t first = 0;
  for (; first + group * lanes <= columns; first += group * lanes) {
    Vector sum[group] = {};
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < group; ++vector) sum[vector] += term(row, first + vector * lanes, Whole{});
    }
#pragma GCC unroll 4
    for (int vector = 0; vector < group; ++vector) {
      store(sums + first + vector * lanes, load(sums + first + vector * lanes) + sum[vector]);
    }
  }
  each_vector(columns - first, [&](int64_t offset, auto count) {
    Vector sum = {};
    for (int64_t row = 0; row < rows; ++row) sum += term(row, first + offset, count);
    store(sums + first + offset, load(sums + first + offset, count) + sum, count);
  });
}

[[gnu::flatten]] inline void add_rows(const Matrix& input, float* sums) {
  add_terms(input.rows, input.columns, sums,
            [&](int64_t row, int64_t column, auto count) { return load(input.row(row) + column, count); });
}

[[gnu::flatten]] inline void add_norm_weight_gradient(const Matrix& input, const RowScale* scales,
                                                      const Matrix& gradient, float* sums) {
  add_terms(input.rows, input.columns, sums, [&](int64_t row, int64_t column, auto count) {
    return standardize(load(input.row(row) + column, count), scales[row]) * load(gradient.row(row) + column, count);
  });
}

}  // namespace
}  // namespace abrupt::ops::cpu
