#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/product.hpp"

// Paired products on Intel's AMX, whose eight registers each hold a square of 16 × 16 floats or pairs. Registers 0 to 3
// sum a block of 2 × 2 squares, 4 and 5 hold its left operand, and 6 and 7 its right one. The instructions are written
// as assembly, so that the rest of this compilation runs on any processor with AVX-512.

namespace abrupt::ops::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int64_t side = lanes, block_side = 2 * side;

/// Configuring takes as long as a small product, so it is done only if other code has had the registers meanwhile.
inline void configure_squares() {
  constexpr Integers wanted = {1, 0, 0, 0, 0x400040, 0x400040, 0x400040, 0x400040, 0, 0, 0, 0, 0x10101010, 0x10101010};
  Integers current;
  asm volatile("sttilecfg %0" : "=m"(current));
  if (_mm512_cmpneq_epi32_mask(__m512i(current), __m512i(wanted)) != 0) asm volatile("ldtilecfg %0" : : "m"(wanted));
}

template <int Register>
[[gnu::always_inline]] inline void load_square(const float* data, int64_t stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(data), "r"(stride), "i"(Register) : "memory");
}

template <int Register>
[[gnu::always_inline]] inline void store_square(float* data, int64_t stride) {  // NOLINT(*-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(data), "r"(stride), "i"(Register) : "memory");
}

template <int Sum>
[[gnu::always_inline]] inline void add_product_of_squares() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(4 + Sum / 2), "i"(6 + Sum % 2));
}

/// Copies a part of at most one square, or its transposed view, to the top left of a square of zeros.
[[gnu::flatten]] inline void copy_to_square(const Matrix& part, float* square, int64_t stride) {
  const Matrix source = part.step == 1 ? part : part.transposed();
  Vector rows[side];
  unrolled<side>([&](int row) {
    rows[row] = row < source.rows ? load(source.row(row), static_cast<int>(source.columns)) : Vector{};
  });
  if (part.step != 1) transpose(rows);
  unrolled<side>([&](int row) { store(square + row * stride, rows[row]); });
}

/// Up to 32 rows of the left operand as whole squares: where they lie if that can be, and else copied.
class LeftSquares {
 public:
  [[gnu::always_inline]] explicit LeftSquares(const Matrix& rows) : data_(rows.data), stride_(rows.stride) {
    if (rows.step == 1 && rows.rows % side == 0 && rows.columns % side == 0) return;
    data_ = copy_;
    stride_ = side;
    step_ = block_side;
    for (int64_t term = 0; term < rows.columns; term += side) {
      // The last square of the right operand ends at its last term, so it may repeat some. These get zeros here.
      const int64_t repeated = term + side - smaller(term + side, rows.columns);
      for (int64_t row = 0; row < rows.rows; row += side) {
        float* square = copy_ + term * block_side + row * side;
        copy_to_square(rows.row_range(row, smaller(side, rows.rows - row)).column_range(term - repeated, side), square,
                       side);
        if (repeated > 0) unrolled<side>([&](int index) { store(square + index * side, Vector{}, int(repeated)); });
      }
    }
  }

  template <int Half>
  [[gnu::always_inline]] void load_terms(int64_t term) const {
    load_square<4 + Half>(data_ + Half * side * stride_ + term * step_, stride_);
  }

 private:
  const float* data_;
  int64_t stride_, step_ = 1;
  alignas(64) float copy_[block_side * deepest_paired_product];
};

/// Fetches as much as the vector tiles would during the terms of one square.
[[gnu::always_inline]] inline void fetch_ahead(Lookahead& ahead) {
  constexpr int64_t tile_terms = block_side * block_side * side / (tile_rows * panel_width);
  if (ahead.line != nullptr) {
    for (int64_t count = smaller(tile_terms / 4, ahead.lines_end - ahead.line); count > 0; --count)
      fetch(*ahead.line++);
    return;
  }
  const int64_t bytes = tile_terms / 2 * ahead.step, line = (bytes < 0 ? -4 : 4) * cache_line;
  for (int64_t index = 1; index <= (bytes < 0 ? -bytes : bytes) / (4 * cache_line); ++index) {
    fetch(ahead.address + index * line);
  }
  fetch(ahead.address += bytes);
}

/// The block of the output from `row` and `column` on, which is `Tall` if it has more than one square's rows.
/// `right` has 32 columns that may be read. Every entry is summed in the same order whatever its block.
template <bool Tall>
[[gnu::flatten]] void multiply_block(const Product& product, int64_t row, int64_t column, const LeftSquares& left,
                                     const float* right, int64_t right_stride) {
  const auto block_of = [&](const Matrix& matrix) {
    return matrix.row_range(row, smaller(block_side, product.output.rows - row))
        .column_range(column, smaller(block_side, product.output.columns - column));
  };
  const Matrix output = block_of(product.output), addend = block_of(product.addend);
  const bool is_whole = output.rows % side == 0 && output.columns == block_side;
  alignas(64) static constexpr float zeros[block_side] = {};
  alignas(64) float staged[block_side * block_side];

  const float* first = product.bias != nullptr ? product.bias + column : zeros;
  int64_t first_stride = 0;
  if (is_whole && addend.data != nullptr && product.bias == nullptr) {
    first = addend.data;
    first_stride = addend.stride;
  } else if (!is_whole || addend.data != nullptr) {
    for (int64_t index = 0; index < output.rows; ++index) {
      each_vector(output.columns, [&](int64_t offset, auto count) {
        const Vector added = addend.data != nullptr ? load(addend.row(index) + offset, count) : Vector{};
        store(staged + index * block_side + offset, load(first + offset, count) + added);
      });
    }
    first = staged;
    first_stride = block_side;
  }
  load_square<0>(first, first_stride);
  load_square<1>(first + side, first_stride);
  if (Tall) load_square<2>(first + side * first_stride, first_stride);
  if (Tall) load_square<3>(first + side * first_stride + side, first_stride);

  const int64_t depth = product.left.columns;
  for (int64_t term = 0; term < depth; term += side) {
    const float* terms = right + smaller(term, depth - side) * right_stride;
    left.load_terms<0>(term);
    load_square<6>(terms, right_stride);
    add_product_of_squares<0>();
    load_square<7>(terms + side, right_stride);
    add_product_of_squares<1>();
    if (Tall) {
      left.load_terms<1>(term);
      add_product_of_squares<2>();
      add_product_of_squares<3>();
    }
    if (product.lookahead != nullptr) fetch_ahead(*product.lookahead);
  }

  const Matrix sums = is_whole ? output : Matrix{staged, output.rows, output.columns, block_side};
  store_square<0>(sums.data, sums.stride);
  store_square<1>(sums.data + side, sums.stride);
  if (Tall) store_square<2>(sums.row(side), sums.stride);
  if (Tall) store_square<3>(sums.row(side) + side, sums.stride);
  for (int64_t index = 0; !is_whole && index < output.rows; ++index) {
    each_vector(output.columns, [&](int64_t offset, auto count) {
      store(output.row(index) + offset, load(sums.row(index) + offset), count);
    });
  }
}

inline void multiply_with_amx(const Product& product) {
  const int64_t depth = product.left.columns, rows = product.output.rows, columns = product.output.columns;
  if (!product.paired || depth < side) return multiply_either(product);
  configure_squares();
  const Panels& panels = product.right;
  const auto right_at = [&](int64_t column) {
    return panels.data + column / panel_width * panels.panel_stride + column % panel_width;
  };
  // The columns that fill no block are copied, so that nothing is read beyond them.
  const int64_t whole_columns = columns / block_side * block_side;
  alignas(64) float last_columns[deepest_paired_product * block_side];
  for (int64_t term = 0; term < depth && whole_columns < columns; ++term) {
    each_vector(columns - whole_columns, [&](int64_t offset, auto count) {
      store(last_columns + term * block_side + offset,
            load(right_at(whole_columns) + term * panels.stride + offset, count));
    });
  }
  for (int64_t row = 0; row < rows; row += block_side) {
    const LeftSquares left(product.left.row_range(row, smaller(block_side, rows - row)));
    const auto block = rows - row > side ? multiply_block<true> : multiply_block<false>;
    for (int64_t column = 0; column < whole_columns; column += block_side) {
      block(product, row, column, left, right_at(column), panels.stride);
    }
    if (whole_columns < columns) block(product, row, whole_columns, left, last_columns, block_side);
  }
}
#endif

}  // namespace
}  // namespace abrupt::ops::cpu
