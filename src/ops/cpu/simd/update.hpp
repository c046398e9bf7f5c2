#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/sums.hpp"

// What update rules do entry by entry.

namespace abrupt::ops::cpu {
namespace {

inline void scale(const Matrix& input, float factor, const Matrix& output) {
  for (int64_t row = 0; row < input.rows; ++row) {
    each_vector(input.columns, [from = input.row(row), to = output.row(row), factor](int64_t column, auto count) {
      store(to + column, load(from + column, count) * factor, count);
    });
  }
}

inline void to_unit_rms(const Matrix& input, const Matrix& output) {
  const Vector tiny = splat(__FLT_MIN__);
  for (int64_t row = 0; row < input.rows; ++row) {
    const float* values = input.row(row);
    Vector top = tiny, squares = {};
    each_vector(input.columns, [&](int64_t column, auto count) { top = max(top, abs(load(values + column, count))); });
    // Brings the squares into range. The reciprocal of the very largest floats would be flushed to zero.
    const Vector bound = 1 / min(fold_lanes(top, max), splat(1e30F));
    each_vector(input.columns, [&](int64_t column, auto count) {
      const Vector bounded = load(values + column, count) * bound;
      squares = fma(bounded, bounded, squares);
    });
    const Vector factor = 1 / max(tiny, sqrt(sum_lanes(squares) / static_cast<float>(input.columns)));
    each_vector(input.columns, [&](int64_t column, auto count) {
      store(output.row(row) + column, load(values + column, count) * bound * factor, count);
    });
  }
}

[[gnu::flatten]] inline void columns_to_unit_rms(const Matrix& values, float* factors) {
  const Matrix matrix = values;
  each_vector(matrix.columns, [&](int64_t column, auto count) { store(factors + column, Vector{}, count); });
  for (int64_t first = 0; first < matrix.rows; first += lanes) {  // few rows at a time, as memory has them
    add_terms(smaller(lanes, matrix.rows - first), matrix.columns, factors,
              [&](int64_t row, int64_t column, auto count) {
                const Vector entries = load(matrix.row(first + row) + column, count);
                return entries * entries;
              });
  }
  each_vector(matrix.columns, [&](int64_t column, auto count) {
    const Vector mean = load(factors + column, count) / static_cast<float>(matrix.rows);
    store(factors + column, 1 / sqrt(max(splat(__FLT_MIN__), mean)), count);
  });
  for (int64_t row = 0; row < matrix.rows; ++row) {
    each_vector(matrix.columns, [&](int64_t column, auto count) {
      store(matrix.row(row) + column, load(matrix.row(row) + column, count) * load(factors + column, count), count);
    });
  }
}

inline float sum_squares(int64_t size, const float* values) {
  Vector sum = {};
  each_vector(size, [&](int64_t index, auto count) {
    sum = fma(load(values + index, count), load(values + index, count), sum);
  });
  return sum_lanes(sum)[0];
}

inline void adam(const AdamRates& step_rates, int64_t size, float* weight, const float* gradient, float* mean,
                 float* mean_square) {
  const AdamRates rates = step_rates;  // a copy, which the stores below cannot alias
  each_vector(size, [&](int64_t index, auto count) {
    const Vector slope = load(gradient + index, count), old_mean = load(mean + index, count);
    const Vector new_mean = fma(slope - old_mean, splat(rates.mean_rate), old_mean);
    const Vector new_square =
        fma(slope * rates.square_rate, slope, load(mean_square + index, count) * rates.square_decay);
    const Vector deviation = fma(sqrt(new_square), splat(rates.deviation_scale), splat(rates.epsilon));
    store(mean + index, new_mean, count);
    store(mean_square + index, new_square, count);
    store(weight + index, fma(new_mean / deviation, splat(-rates.step_size), load(weight + index, count)), count);
  });
}

}  // namespace
}  // namespace abrupt::ops::cpu
