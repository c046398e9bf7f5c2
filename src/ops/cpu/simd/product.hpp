#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/tile.hpp"

namespace abrupt::ops::cpu {
namespace {

inline Panels as_panels(const Matrix& matrix) { return {matrix.data, matrix.stride, panel_width}; }

/// Writes the transpose of `source` with rows `stride` apart, each filled up with zeros to a whole vector.
[[gnu::flatten, gnu::noinline]] inline void copy_transposed(const Matrix source, float* target, int64_t stride) {
  for (int64_t first = 0; first < source.rows; first += lanes) {
    each_vector(source.columns, [&](int64_t column, auto count) {
      Vector square[lanes];
      unrolled<lanes>([&](int row) {
        square[row] = first + row < source.rows ? load(source.row(first + row) + column, count) : Vector{};
      });
      transpose(square);
      unrolled<lanes>([&](int row) {
        if (column + row < source.columns) store(target + (column + row) * stride + first, square[row]);
      });
    });
  }
}

/// The same without the zeros.
[[gnu::flatten]] inline void transpose_matrix(const Matrix& input, const Matrix& output) {
  const Matrix source = input, target = output;
  each_vector(source.rows, [&](int64_t first, auto rows) {
    each_vector(source.columns, [&](int64_t column, auto count) {
      Vector square[lanes];
      unrolled<lanes>([&](int row) {
        square[row] = first + row < source.rows ? load(source.row(first + row) + column, count) : Vector{};
      });
      transpose(square);
      unrolled<lanes>([&](int row) {
        if (column + row < source.columns) store(target.row(column + row) + first, square[row], rows);
      });
    });
  });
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

/// As many rows as there are registers for, and if the left operand is row-major, pointers.
constexpr int tallest_tile(int vectors, bool transposed) {
  if (vectors == panel_vectors) return tile_rows;
  return vectors == 1 && transposed ? registers / 2 : 8;
}

/// A strip of columns from `row` down, in the tallest tiles that fit.
template <int Vectors, bool Transposed, Instruction Kind, int Rows = tallest_tile(Vectors, Transposed), class Count>
[[gnu::noinline, gnu::flatten]] void multiply_strip(const Product& product, int64_t column, const float* right,
                                                    Count count, int64_t row = 0) {
  const int64_t rows = product.output.rows;
  for (; row + Rows <= rows; row += Rows)
    Tile<Rows, Vectors, Transposed, Kind, Count>(product, row, column, right, count).compute();
  if constexpr (Rows > 1) {
    if (row < rows)
      multiply_strip<Vectors, Transposed, Kind, (Rows == tile_rows ? 4 : Rows / 2)>(product, column, right, count, row);
  }
}

template <bool Transposed, Instruction Kind>
[[gnu::always_inline]] inline void multiply_strips(const Product& product) {
  const int64_t columns = product.output.columns;
  for (int64_t column = 0; column < columns;) {
    const float* right = product.right.data + column / panel_width * product.right.panel_stride + column % panel_width;
    if (columns - column >= panel_width) {
      multiply_strip<panel_vectors, Transposed, Kind>(product, column, right, Whole{});
      column += panel_width;
    } else if (columns - column >= 2 * lanes) {
      multiply_strip<2, Transposed, Kind>(product, column, right, Whole{});
      column += 2 * lanes;
    } else if (columns - column >= lanes) {
      multiply_strip<1, Transposed, Kind>(product, column, right, Whole{});
      column += lanes;
    } else {
      multiply_strip<1, Transposed, Kind>(product, column, right, static_cast<int>(columns - column));
      column = columns;
    }
  }
}

template <Instruction Kind = Instruction::fma>
void multiply(const Product& product) {
  product.left.stride == 1 ? multiply_strips<true, Kind>(product) : multiply_strips<false, Kind>(product);
}

inline void multiply_in_any_precision(const Product& product) {
  if (product.precision == Precision::fp32) return multiply(product);
#if defined(__AVX512F__)
  if (product.precision == Precision::bf16) return multiply<Instruction::bf16>(product);
  if (__builtin_cpu_supports("avx512vnni")) return multiply<Instruction::vnni>(product);
#endif
  multiply<Instruction::int16>(product);
}

}  // namespace
}  // namespace abrupt::ops::cpu
