#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/vector.hpp"

namespace abrupt::ops::cpu {
namespace {

constexpr int panel_vectors = registers / 8;
constexpr int panel_width = panel_vectors * lanes;

inline Panels as_panels(const Matrix& matrix) { return {matrix.data, matrix.stride, panel_width}; }

/// Writes the transpose of `source` with rows `stride` apart, each filled up with zeros to a whole vector.
inline void copy_transposed(const Matrix source, float* target, int64_t stride) {
  for (int64_t first = 0; first < source.rows; first += lanes) {
    each_vector(source.columns, [&](int64_t column, auto count) {
      Vector square[lanes];
#pragma GCC unroll 16
      for (int row = 0; row < lanes; ++row) {
        square[row] = first + row < source.rows ? load(source.row(first + row) + column, count) : Vector{};
      }
      transpose(square);
#pragma GCC unroll 16
      for (int row = 0; row < lanes; ++row) {
        if (column + row < source.columns) store(target + (column + row) * stride + first, square[row]);
      }
    });
  }
}

inline Panels pack(const Matrix& matrix, float* panels) {
  const Matrix source = matrix;
  if (source.step == 1) {
    for (int64_t row = 0; row < source.rows; ++row) {
      each_vector(source.columns, [&](int64_t column, auto count) {
        const int64_t within = column & (panel_width - 1);
        store(panels + (column - within) * source.rows + row * panel_width + within,
              load(source.row(row) + column, count));
      });
    }
  } else {
    for (int64_t first = 0; first < source.columns; first += panel_width) {
      copy_transposed(source.column_range(first, smaller(panel_width, source.columns - first)).transposed(),
                      panels + first * source.rows, panel_width);
    }
  }
  return {panels, panel_width, source.rows * panel_width};
}

/// Rows × Vectors of a product's output, summed in registers. Every entry is summed in the same order whatever its
/// tile, so a row's result does not depend on the rows around it.
template <int Rows, int Vectors>
[[gnu::always_inline]] inline void multiply_tile(const Product& product, int64_t first_row, int64_t column,
                                                 const float* right, auto count) {
  const int64_t left_stride = product.left.stride, left_step = product.left.step, right_stride = product.right.stride;
  const float* left = product.left.row(first_row);
  const int64_t output_stride = product.output.stride;
  float* output = product.output.row(first_row) + column;
  Vector sums[Rows][Vectors];
  const auto each_sum = [&](const auto& body) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) body(sums[row][vector], row, vector * lanes);
    }
  };

  each_sum([&](Vector& sum, int row, int offset) {
    sum = Vector{};
    if constexpr (Vectors == panel_vectors) __builtin_prefetch(output + row * output_stride + offset);
  });
  for (int64_t remaining = product.left.columns; remaining > 0; --remaining, left += left_step, right += right_stride) {
    each_sum([&](Vector& sum, int row, int offset) {
      sum = fma(splat(left[row * left_stride]), load(right + offset, count), sum);
    });
  }
  if (product.bias != nullptr) {
    each_sum([&](Vector& sum, int, int offset) { sum += load(product.bias + column + offset, count); });
  }
  if (product.addend.data != nullptr) {
    each_sum([&](Vector& sum, int row, int offset) {
      sum += load(product.addend.row(first_row + row) + column + offset, count);
    });
  }
  each_sum([&](Vector& sum, int row, int offset) { store(output + row * output_stride + offset, sum, count); });
}

/// A strip of columns from `row` down, in the tallest tiles that fit.
template <int Vectors, int Rows = (Vectors == panel_vectors ? 6 : 8)>
[[gnu::noinline]] void multiply_strip(const Product& product, int64_t column, const float* right, auto count,
                                      int64_t row = 0) {
  for (; row + Rows <= product.output.rows; row += Rows) {
    multiply_tile<Rows, Vectors>(product, row, column, right, count);
  }
  if constexpr (Rows > 1) {
    if (row < product.output.rows)
      multiply_strip<Vectors, (Rows > 4 ? 4 : Rows / 2)>(product, column, right, count, row);
  }
}

inline void multiply(const Product& product) {
  const int64_t columns = product.output.columns;
  for (int64_t column = 0; column < columns;) {
    const float* right = product.right.data + column / panel_width * product.right.panel_stride + column % panel_width;
    if (columns - column >= panel_width) {
      multiply_strip<panel_vectors>(product, column, right, Whole{});
      column += panel_width;
    } else if (columns - column >= 2 * lanes) {
      multiply_strip<2>(product, column, right, Whole{});
      column += 2 * lanes;
    } else if (columns - column >= lanes) {
      multiply_strip<1>(product, column, right, Whole{});
      column += lanes;
    } else {
      multiply_strip<1>(product, column, right, static_cast<int>(columns - column));
      column = columns;
    }
  }
}

}  // namespace
}  // namespace abrupt::ops::cpu
