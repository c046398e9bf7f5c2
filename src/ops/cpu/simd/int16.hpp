#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/tile.hpp"

// Rounding to 16-bit integers. Each row of a left operand and each column of a right one is scaled to a Euclidean
// length just under 2¹⁵. Then every term fits in 16 bits, and by Cauchy–Schwarz every sum of products fits in 32.

namespace abrupt::ops::cpu {
namespace {

/// Leaves room for the rounding errors of a sum of squares.
constexpr float int16_length = 32760;

/// An operand larger than this has left the second-level cache, so while one part is rounded the next is fetched.
constexpr int64_t most_cached_floats = 1 << 16;

/// The value of one integer unit, for vectors with these sums of squares. Squares that underflow are missing from the
/// sums, so their largest possible total is added.
inline Vector int16_scale(Vector sums_of_squares, int64_t terms) {
  return sqrt(sums_of_squares + static_cast<float>(terms) * __FLT_MIN__) * (1 / int16_length);
}

/// Rounds `factor` times each lane of both vectors to the nearest integer, and joins the two in one float's bits.
inline Vector to_int16_pairs(Vector low, Vector high, Vector factor) {
  using Unsigned = uint32_t __attribute__((vector_size(4 * lanes)));
  const Vector shift = splat(0x1.8p23F);  // adding it leaves the nearest integer in the lowest bits
  return Vector((Unsigned(fma(low, factor, shift)) & 0xFFFF) | Unsigned(fma(high, factor, shift)) << 16);
}

// A band is up to `lanes` rows, whose scales fill one vector. A shorter band repeats its last row.

/// Calls `body(row, low, high, offset of their pairs, lane count)` for each row. `low` is a vector from the first half
/// of the row, and `high` is at the same place in the second half. It also fetches `ahead` floats on, unless that is 0.
template <class Count>
[[gnu::always_inline]] inline void each_pair_in_band(const Matrix band, Count rows, int64_t pairs_stride, int64_t ahead,
                                                     const auto& body) {
  const int64_t half = (band.columns + 1) / 2, whole_pairs = band.columns / 2;
  const auto down_the_rows = [&](int64_t offset, auto low_count, auto high_count) {
    const float* input = band.data + offset;
    unrolled<lanes>([&](int row) {
      body(row, load(input, low_count), load(input + half, high_count), offset, low_count);
      if (ahead != 0) {
        fetch(input + ahead);
        fetch(input + ahead + half);
      }
      if (!is_within(row + 1, rows)) return;
      pin(input += band.stride);
      offset += pairs_stride;
    });
  };
  int64_t index = 0;
  for (; index + lanes <= whole_pairs; index += lanes) down_the_rows(index, Whole{}, Whole{});
  if (index < half) down_the_rows(index, static_cast<int>(half - index), static_cast<int>(whole_pairs - index));
}

[[gnu::flatten]] inline void quantize_rows(const Matrix& input, const Matrix& pairs, float* scales) {
  // Short rows are measured many bands at a time, so that no rounding waits for a square root.
  constexpr int64_t most_rows = 8 * lanes, group_floats = 8192;
  const int64_t group_rows = smaller(most_rows, round_up(group_floats / input.columns + 1, lanes));
  for (int64_t first = 0; first < input.rows; first += group_rows) {
    const Matrix group = input.row_range(first, smaller(group_rows, input.rows - first));
    const bool fetches = input.rows * input.columns > most_cached_floats && first + 2 * group_rows <= input.rows;
    const int64_t ahead = fetches ? group_rows * input.stride : 0;
    float factors[most_rows];
    each_vector(group.rows, [&](int64_t band, auto rows) {
      Vector sums[lanes];
      unrolled<lanes>([&](int row) { sums[row] = Vector{}; });
      each_pair_in_band(group.row_range(band, lanes), rows, 0, 0, [&](int row, Vector low, Vector high, int64_t, auto) {
        sums[row] = fma(high, high, fma(low, low, sums[row]));
      });
      const Vector scale = int16_scale(sum_each(sums), group.columns);
      store(scales + first + band, scale, rows);
      store(factors + band, 1 / scale);
    });
    each_vector(group.rows, [&](int64_t band, auto rows) {
      float* output = pairs.row(first + band);
      each_pair_in_band(group.row_range(band, lanes), rows, pairs.stride, ahead,
                        [&](int row, Vector low, Vector high, int64_t offset, auto count) {
                          store(output + offset, to_int16_pairs(low, high, splat(factors[band + row])), count);
                        });
    });
  }
}

/// A strip of columns, `Vectors` wide.
template <int Vectors, class Count>
[[gnu::always_inline]] inline void quantize_strip(const Matrix source, const Matrix target, float* scales, Count count,
                                                  bool has_next) {
  const int64_t half = (source.rows + 1) / 2, whole_pairs = source.rows / 2;
  Vector of_low[Vectors] = {}, of_high[Vectors] = {}, factors[Vectors];
  const auto each_pair = [&](const auto& body) {
    for (int64_t row = 0; row < whole_pairs; ++row) {
      unrolled<Vectors>([&](int vector) {
        body(row, vector, load(source.row(row) + vector * lanes, count),
             load(source.row(half + row) + vector * lanes, count));
      });
    }
    if (half == whole_pairs) return;
    unrolled<Vectors>([&](int vector) {
      body(whole_pairs, vector, load(source.row(whole_pairs) + vector * lanes, count), Vector{});
    });
  };
  each_pair([&](int64_t, int vector, Vector low, Vector high) {
    of_low[vector] = fma(low, low, of_low[vector]);
    of_high[vector] = fma(high, high, of_high[vector]);
  });
  unrolled<Vectors>([&](int vector) {
    const Vector scale = int16_scale(of_low[vector] + of_high[vector], source.rows);
    store(scales + vector * lanes, scale, count);
    factors[vector] = 1 / scale;
  });
  each_pair([&](int64_t row, int vector, Vector low, Vector high) {
    if (has_next) {
      fetch(source.row(row) + (Vectors + vector) * lanes);
      fetch(source.row(whole_pairs + row) + (Vectors + vector) * lanes);
    }
    store(target.row(row) + vector * lanes, to_int16_pairs(low, high, factors[vector]), count);
  });
}

[[gnu::flatten]] inline void quantize_columns(const Matrix& input, const Matrix& pairs, float* scales) {
  constexpr int vectors = 4, strip_width = vectors * lanes;
  const bool fetches = input.rows * input.columns > most_cached_floats;
  const auto from = [](const Matrix& matrix, int64_t column) { return matrix.column_range(column, 0); };
  int64_t first = 0;
  for (; first + strip_width <= input.columns; first += strip_width) {
    quantize_strip<vectors>(from(input, first), from(pairs, first), scales + first, Whole{},
                            fetches && first + 2 * strip_width <= input.columns);
  }
  each_vector(input.columns - first, [&](int64_t index, auto count) {
    quantize_strip<1>(from(input, first + index), from(pairs, first + index), scales + first + index, count, false);
  });
}

}  // namespace
}  // namespace abrupt::ops::cpu
