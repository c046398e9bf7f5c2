#include "ops/cpu/product.hpp"

#include <algorithm>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/line_list.hpp"

namespace abrupt::ops::cpu {
namespace {

// A block of the right operand stays in the second-level cache while the rows of the left one pass by.
constexpr int64_t block_depth = 384;
constexpr int64_t block_columns = 256;
constexpr int64_t block_rows = 8 * tile_rows;

Matrix part(const Matrix& matrix, Share rows, Share columns) {
  return matrix.row_range(rows.first, rows.count).column_range(columns.first, columns.count);
}

Operand rows_of_left(Operand left, Share rows) {
  left.matrix = left.matrix.row_range(rows.first, rows.count);
  left.scales = left.scales.column_range(rows.first, rows.count);
  return left;
}

/// The first of the columns must start a panel.
Operand columns_of_right(Operand right, Share columns) {
  right.matrix = right.matrix.column_range(columns.first, columns.count);
  right.scales = right.scales.column_range(columns.first, columns.count);
  if (right.packed.data != nullptr)
    right.packed.data += columns.first / kernels().panel_width * right.packed.panel_stride;
  return right;
}

/// What one depth block adds to the output, with that block of `right` in `panels`.
Product block_product(const Matrix& output, const Operand& left, const Operand& right, const float* bias,
                      const Matrix& addend, int64_t block, const Panels& panels, Lookahead* lookahead) {
  const auto [first, count] = depth_block(right.matrix.rows, block);
  return {.output = output,
          .left = left.matrix.column_range(first, count),
          .right = panels,
          .bias = block == 0 ? bias : nullptr,
          .addend = block == 0 ? addend : output,
          .lookahead = lookahead,
          .precision = right.precision,
          .row_scales = left.scales.row_range(block, 1).data,
          .column_scales = right.scales.row_range(block, 1).data};
}

/// For a right operand too large for the cache. It is packed a block at a time, and each small product fetches what
/// the next will need.
void multiply_in_blocks(const Matrix& output, const Operand& left, const Operand& operand, const float* bias,
                        const Matrix& addend) {
  const KernelTable& table = kernels();
  const Matrix& right = operand.matrix;
  const int64_t row_blocks = divide_up(output.rows, block_rows),
                column_blocks = divide_up(right.columns, block_columns);
  const int64_t blocks = depth_blocks(right.rows);
  const int64_t products = column_blocks * blocks * row_blocks;  // nested in this order
  const auto block_of = [&](int64_t index) { return index / row_blocks % blocks; };
  const auto columns_of = [&](int64_t index) {
    return share(right.columns, column_blocks, index / row_blocks / blocks, table.panel_width);
  };
  const auto right_of = [&](int64_t index) {
    return part(right, depth_block(right.rows, block_of(index)), columns_of(index));
  };
  const auto product_of = [&](int64_t index, const Panels& panels = {}, Lookahead* lookahead = nullptr) {
    const Share rows = share(output.rows, row_blocks, index % row_blocks, block_rows);
    const Share columns = columns_of(index);
    return block_product(part(output, rows, columns), rows_of_left(left, rows), columns_of_right(operand, columns),
                         bias != nullptr ? bias + columns.first : nullptr, part(addend, rows, columns), block_of(index),
                         panels, lookahead);
  };

  const Buffer memory = allocate(block_depth * block_columns);
  Panels panels;
  for (int64_t index = 0; index < products; ++index) {
    if (index % row_blocks == 0) panels = table.pack(right_of(index), memory.get());
    LineList upcoming;
    if (index + 1 < products) {
      const Product next = product_of(index + 1);
      upcoming.add(next.left);
      upcoming.add(next.output);
      if (next.addend.data != next.output.data) upcoming.add(next.addend);
    }
    constexpr int64_t slices = 6;  // the last few products of a block each fetch a slice of the next
    if (const int64_t until = row_blocks - index % row_blocks; until <= slices && index + until < products) {
      const Matrix next = right.step == 1 ? right_of(index + until) : right_of(index + until).transposed();
      upcoming.add(part(next, share(next.rows, slices, slices - until), {0, next.columns}));
    }
    Lookahead lookahead = upcoming.lookahead();
    table.multiply(product_of(index, panels, &lookahead));
  }
}

void multiply_alone(const Matrix& output, const Operand& left, const Operand& right, const float* bias,
                    const Matrix& addend, Lookahead* lookahead) {
  const KernelTable& table = kernels();
  const Matrix& matrix = right.matrix;
  Panels panels = right.packed;
  Buffer memory;
  if (panels.data == nullptr) {
    if (matrix.rows * matrix.columns > block_depth * block_columns)
      return multiply_in_blocks(output, left, right, bias, addend);
    if (matrix.step != 1) memory = allocate(packed_size(matrix));
    panels = memory ? table.pack(matrix, memory.get()) : Panels{matrix.data, matrix.stride, table.panel_width};
  }
  for (int64_t block = 0; block < depth_blocks(matrix.rows); ++block) {
    const float* start = panels.data + depth_block(matrix.rows, block).first * panels.stride;
    table.multiply(block_product(output, left, right, bias, addend, block, {start, panels.stride, panels.panel_stride},
                                 lookahead));
  }
}

/// Into how many parts to cut the columns, so that with the rows cut too the largest part is least.
int64_t column_parts(ThreadGroup threads, const Matrix& output) {
  const int64_t panels = divide_up(output.columns, kernels().panel_width);
  const auto cost = [&](int64_t parts) {  // packing a panel costs as much as multiplying some rows by it
    return divide_up(panels, parts) * (divide_up(output.rows, threads.size / parts) + block_rows);
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= threads.size; ++parts) {
    if (cost(parts) < cost(best)) best = parts;
  }
  return best;
}

}  // namespace

int64_t depth_blocks(int64_t depth) { return divide_up(depth, block_depth); }

Share depth_block(int64_t depth, int64_t index) { return share(depth, depth_blocks(depth), index, cache_line); }

int64_t packed_size(const Matrix& matrix) {
  return std::max(matrix.rows, block_side / 2) * round_up(matrix.columns, kernels().panel_width);
}

void multiply(ThreadGroup threads, const Matrix& output, const Operand& left, const Operand& right, const float* bias,
              const Matrix& addend, Lookahead* lookahead) {
  const int64_t panel_width = kernels().panel_width;
  const int64_t across = column_parts(threads, output), down = threads.size / across;
  ThreadGroup{across * down}.run([&](int64_t member) {
    const Share rows = share(output.rows, down, member / across, tile_rows);
    const Share columns = share(output.columns, across, member % across, panel_width);
    if (rows.count == 0 || columns.count == 0) return;
    multiply_alone(part(output, rows, columns), rows_of_left(left, rows), columns_of_right(right, columns),
                   bias != nullptr ? bias + columns.first : nullptr, part(addend, rows, columns), lookahead);
  });
}

void multiply_symmetric(ThreadGroup threads, const Matrix& output, const Operand& left, const Operand& right,
                        const Matrix& addend) {
  constexpr int64_t strip_width = 64;
  const int64_t strips = divide_up(output.columns, strip_width);
  threads.run([&](int64_t member) {
    for (int64_t index = 0; index < strips; ++index) {
      // The strips grow longer, so they are dealt out forth and back.
      if (const int64_t turn = index % (2 * threads.size); std::min(turn, 2 * threads.size - 1 - turn) != member)
        continue;
      const Share columns = share(output.columns, strips, index, strip_width),
                  rows = {0, columns.first + columns.count};
      multiply_alone(part(output, rows, columns), rows_of_left(left, rows), columns_of_right(right, columns), nullptr,
                     part(addend, rows, columns), nullptr);
      kernels().copy_transposed(part(output, {0, columns.first}, columns), part(output, columns, {0, columns.first}));
    }
  });
}

}  // namespace abrupt::ops::cpu
