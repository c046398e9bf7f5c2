#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/vector.hpp"

// Rounding to bf16. Its instructions are written as assembly, so that the rest of this compilation runs on any
// processor with AVX-512.

namespace abrupt::ops::cpu {
namespace {

#if defined(__AVX512F__)
/// The lanes of `first` and then those of `second`, two to a float.
inline Vector to_bf16(Vector first, Vector second) {
  Vector pairs;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(first), "v"(second));
  return pairs;
}

/// The same lane of each in one float.
inline Vector to_interleaved_bf16(Vector first, Vector second) {
  const auto order = __m512i(lane_indices() | (lane_indices() + lanes) << 16);
  return Vector(_mm512_permutexvar_epi16(order, __m512i(to_bf16(first, second))));
}

[[gnu::flatten]] inline void pair_columns(const Matrix& input, const Matrix& output) {
  const Matrix source = input, target = output;
  for (int64_t row = 0; row < source.rows; ++row) {
    const float* from = source.row(row);
    float* to = target.row(row);
    int64_t rest = source.columns;
    for (; rest >= 2 * lanes; rest -= 2 * lanes, from += 2 * lanes, to += lanes) {
      store(to, to_bf16(load(from), load(from + lanes)));
    }
    if (rest == 0) continue;
    const Vector second = rest > lanes ? load(from + lanes, static_cast<int>(rest - lanes)) : Vector{};
    store(to, to_bf16(load(from, static_cast<int>(smaller(rest, lanes))), second), static_cast<int>(rest + 1) / 2);
  }
}

[[gnu::flatten]] inline void pair_rows(const Matrix& input, const Matrix& output) {
  const Matrix source = input, target = output;
  for (int64_t row = 0; row < source.rows; row += 2) {
    each_vector(source.columns, [&](int64_t column, auto count) {
      const Vector second = row + 1 < source.rows ? load(source.row(row + 1) + column, count) : Vector{};
      store(target.row(row / 2) + column, to_interleaved_bf16(load(source.row(row) + column, count), second), count);
    });
  }
}
#else
constexpr auto pair_columns = nullptr, pair_rows = nullptr;
#endif

}  // namespace
}  // namespace abrupt::ops::cpu
