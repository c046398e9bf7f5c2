#include "ops/cpu/rounding.hpp"

#include <algorithm>

#include "ops/cpu/amx_product.hpp"
#include "ops/cpu/instruction_sets.hpp"

namespace abrupt::ops::cpu {
namespace {

bool is_paired(Precision precision) { return precision != Precision::fp32 && !runs_on_amx(precision); }

/// Where the pairs of a left operand lie, and in int16 its scales.
Operand place_pairs(Arena& arena, Precision precision, int64_t rows, int64_t terms, bool transposed) {
  const int64_t pairs = divide_up(terms, 2);
  return {.matrix = transposed ? arena.matrix(pairs, rows).transposed() : arena.matrix(rows, pairs),
          .precision = precision,
          .scales = precision == Precision::int16 ? arena.matrix(depth_blocks(pairs), rows) : Matrix{}};
}

void round_to_bf16(ThreadGroup threads, const Matrix& matrix, const Matrix& pairs) {
  if (matrix.step == 1) {
    return threads.split(matrix.rows, 1, [&](int64_t first, int64_t count) {
      kernels().pair_columns(matrix.row_range(first, count), pairs.row_range(first, count));
    });
  }
  threads.split(matrix.columns, 2, [&](int64_t first, int64_t count) {
    kernels().pair_rows(matrix.transposed().row_range(first, count),
                        pairs.transposed().row_range(first / 2, divide_up(count, 2)));
  });
}

/// Each depth block has its own scales, so that a large term coarsens only the terms near it.
void round_to_int16(ThreadGroup threads, const Matrix& matrix, const Operand& left) {
  const int64_t depth = left.matrix.columns;
  threads.split(matrix.rows, cache_line, [&](int64_t first_row, int64_t rows) {
    for (int64_t block = 0; block < depth_blocks(depth); ++block) {
      const auto [first, count] = depth_block(depth, block);
      const Matrix terms =
          matrix.row_range(first_row, rows).column_range(2 * first, std::min(2 * count, matrix.columns - 2 * first));
      const Matrix pairs = left.matrix.row_range(first_row, rows).column_range(first, count);
      float* scales = left.scales.row(block) + first_row;
      matrix.step == 1 ? kernels().quantize_rows(terms, pairs, scales)
                       : kernels().quantize_columns(terms.transposed(), pairs.transposed(), scales);
    }
  });
}

}  // namespace

bool runs_on_amx(Precision precision) { return precision == Precision::bf16 && kernels().amx != nullptr; }

int64_t rounded_size(Precision precision, int64_t rows, int64_t columns) {
  if (!is_paired(precision)) return 0;
  const auto bound = [](int64_t outer, int64_t terms) {  // it never shrinks as a size grows, unlike an arena's padding
    constexpr int64_t padding = 2 * cache_line;
    return (outer + padding) * (divide_up(terms, 2) + padding + depth_blocks(terms));
  };
  return std::max(bound(rows, columns), bound(columns, rows));
}

Operand rounded_left(ThreadGroup threads, Precision precision, const Matrix& matrix, float* memory) {
  if (!is_paired(precision)) return {.matrix = matrix, .precision = precision};
  Arena arena(memory);
  const Operand left = place_pairs(arena, precision, matrix.rows, matrix.columns, matrix.step != 1);
  precision == Precision::bf16 ? round_to_bf16(threads, matrix, left.matrix) : round_to_int16(threads, matrix, left);
  return left;
}

Operand rounded_right(ThreadGroup threads, Precision precision, const Matrix& matrix, float* memory) {
  return rounded_left(threads, precision, matrix.transposed(), memory).transposed();
}

Operand packed_right(Precision precision, const Matrix& matrix, float* panels) {
  if (precision == Precision::fp32) return {matrix, kernels().pack(matrix, panels)};
  Arena arena(panels);
  if (runs_on_amx(precision)) {
    const AmxTiles tiles = place_tiles(arena, matrix.columns, matrix.rows);
    kernels().amx->round_right(matrix, tiles);
    return {.matrix = matrix, .precision = precision, .tiles = tiles};
  }
  const Buffer memory = allocate(rounded_size(precision, matrix.rows, matrix.columns));
  Operand right = rounded_right({}, precision, matrix, memory.get());
  const int64_t padded_columns = round_up(matrix.columns, kernels().panel_width);
  right.packed = kernels().pack(right.matrix, arena.floats(right.matrix.rows * padded_columns));
  right.matrix.data = nullptr;
  if (precision == Precision::int16) {  // the pairs take half of the panels, and leave room for the scales
    const Matrix scales = {arena.floats(right.scales.rows * padded_columns), right.scales.rows, matrix.columns,
                           padded_columns};
    kernels().scale(right.scales, 1, scales);
    right.scales = scales;
  }
  return right;
}

void multiply_rounded(ThreadGroup threads, const Matrix& output, const Operand& left, const Operand& right,
                      const float* bias, const Matrix& addend, Lookahead* lookahead) {
  runs_on_amx(right.precision)
      ? amx_multiply(threads, output, {left.matrix}, {right.matrix, right.tiles}, bias, addend, lookahead)
      : multiply(threads, output, left, right, bias, addend, lookahead);
}

}  // namespace abrupt::ops::cpu
