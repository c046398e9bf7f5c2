#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/sums.hpp"

namespace abrupt::ops::cpu {
namespace {

inline Vector standardize(Vector input, RowScale scale) { return (input - scale.mean) * scale.inverse_deviation; }

/// A row's statistics are one long chain of dependent steps, so rows go in groups whose chains overlap.
/// Calls `body.operator()<rows in the group>(first row)`.
[[gnu::always_inline]] inline void each_row_group(int64_t rows, const auto& body) {
  int64_t first = 0;
  for (; first + 4 <= rows; first += 4) body.template operator()<4>(first);
  for (; first < rows; ++first) body.template operator()<1>(first);
}

/// Calls `body(row of the group, column, lane count)`.
template <int Rows>
[[gnu::always_inline]] inline void each_in_group(int64_t columns, const auto& body) {
  each_vector(columns, [&](int64_t column, auto count) { unrolled<Rows>([&](int row) { body(row, column, count); }); });
}

[[gnu::flatten]] inline void normalize(const Norm& parameters, const Matrix& inputs, const Matrix& outputs,
                                       RowScale* scales) {
  const Norm norm = parameters;
  const float per_column = 1.F / static_cast<float>(inputs.columns);
  each_row_group(inputs.rows, [&]<int Rows>(int64_t first) {
    const Matrix input = inputs.row_range(first, Rows), output = outputs.row_range(first, Rows);
    Vector mean[Rows] = {}, squares[Rows] = {}, inverse[Rows];
    if (norm.centred) {
      each_in_group<Rows>(input.columns, [&](int row, int64_t column, auto count) {
        mean[row] += load(input.row(row) + column, count);
      });
      unrolled<Rows>([&](int row) { mean[row] = sum_lanes(mean[row]) * per_column; });
    }
    const auto centred = [&](int row, int64_t column, auto count) {
      return keep(load(input.row(row) + column, count) - mean[row], count);
    };
    each_in_group<Rows>(input.columns, [&](int row, int64_t column, auto count) {
      squares[row] = fma(centred(row, column, count), centred(row, column, count), squares[row]);
    });
    unrolled<Rows>([&](int row) {
      const float variance = sum_lanes(squares[row])[0] * per_column + norm.epsilon;
      // Not 1 / root: once the variance overflows the row must turn to NaN, not to zeros that hide the divergence.
      scales[first + row] = {mean[row][0], __builtin_sqrtf(variance) / variance};
      inverse[row] = splat(scales[first + row].inverse_deviation);
    });
    each_in_group<Rows>(input.columns, [&](int row, int64_t column, auto count) {
      const Vector bias = norm.bias != nullptr ? load(norm.bias + column, count) : Vector{};
      store(output.row(row) + column,
            fma(centred(row, column, count) * inverse[row], load(norm.weight + column, count), bias), count);
    });
  });
}

/// With s the standardized row and g the gradient at s, the input's is (g − mean(g) − s mean(g s)) / deviation.
[[gnu::flatten]] inline void normalize_backward(const Norm& norm, const Matrix& inputs, const RowScale* scales,
                                                const Matrix& gradients, const Matrix& addends,
                                                const Matrix& input_gradients) {
  const float per_column = 1.F / static_cast<float>(inputs.columns);
  each_row_group(inputs.rows, [&]<int Rows>(int64_t first) {
    const Matrix input = inputs.row_range(first, Rows), gradient = gradients.row_range(first, Rows);
    const Matrix addend = addends.row_range(first, Rows), input_gradient = input_gradients.row_range(first, Rows);
    RowScale scale[Rows];
    unrolled<Rows>([&](int row) { scale[row] = scales[first + row]; });
    const auto standard = [&](int row, int64_t column, auto count) {
      return standardize(load(input.row(row) + column, count), scale[row]);
    };
    const auto weighted = [&](int row, int64_t column, auto count) {
      return load(gradient.row(row) + column, count) * load(norm.weight + column, count);
    };
    Vector shift[Rows] = {}, stretch[Rows] = {};
    each_in_group<Rows>(input.columns, [&](int row, int64_t column, auto count) {
      shift[row] += weighted(row, column, count);
      stretch[row] = fma(weighted(row, column, count), standard(row, column, count), stretch[row]);
    });
    unrolled<Rows>([&](int row) {
      shift[row] = norm.centred ? sum_lanes(shift[row]) * per_column : Vector{};
      stretch[row] = sum_lanes(stretch[row]) * per_column;
    });
    each_in_group<Rows>(input.columns, [&](int row, int64_t column, auto count) {
      const Vector projected =
          fma(standard(row, column, count), -stretch[row], weighted(row, column, count) - shift[row]);
      const Vector rest = addend.data != nullptr ? load(addend.row(row) + column, count) : Vector{};
      store(input_gradient.row(row) + column, fma(projected, splat(scale[row].inverse_deviation), rest), count);
    });
  });
}

[[gnu::flatten]] inline void add_norm_weight_gradient(const Matrix& input, const RowScale* scales,
                                                      const Matrix& gradient, float* sums) {
  add_terms(input.rows, input.columns, sums, [&](int64_t row, int64_t column, auto count) {
    return standardize(load(input.row(row) + column, count), scales[row]) * load(gradient.row(row) + column, count);
  });
}

}  // namespace
}  // namespace abrupt::ops::cpu
