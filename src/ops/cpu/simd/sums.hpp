#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/vector.hpp"

namespace abrupt::ops::cpu {
namespace {

inline void add(int64_t size, const float* terms, float* sums) {
  each_vector(size, [&](int64_t index, auto count) {
    store(sums + index, load(sums + index, count) + load(terms + index, count), count);
  });
}

/// Adds `term(row, column, lane count)` over all rows to `sums`.
[[gnu::always_inline]] inline void add_terms(int64_t rows, int64_t columns, float* sums, const auto& term) {
  constexpr int group = 4;  // vectors of columns summed side by side
  int64_t first = 0;
  for (; first + group * lanes <= columns; first += group * lanes) {
    Vector sum[group] = {};
    for (int64_t row = 0; row < rows; ++row) {
      unrolled<group>([&](int vector) { sum[vector] += term(row, first + vector * lanes, Whole{}); });
    }
    unrolled<group>(
        [&](int vector) { store(sums + first + vector * lanes, load(sums + first + vector * lanes) + sum[vector]); });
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

}  // namespace
}  // namespace abrupt::ops::cpu
