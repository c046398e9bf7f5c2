#include "ops/cpu/product.hpp"

#include <algorithm>

#include "ops/cpu/instruction_sets.hpp"

namespace abrupt::ops::cpu {
namespace {

// A block of the right operand stays in the second-level cache while the rows of the left one pass by.
constexpr int64_t block_depth = 384;
constexpr int64_t block_columns = 256;
constexpr int64_t block_rows = 48;
constexpr int64_t tile_rows = 6;

/// Whether a matrix is best read where it lies: small, and with rows that spread over the sets of the cache.
bool is_ready(const Matrix& matrix) {
  return matrix.step == 1 && matrix.rows * matrix.stride <= block_depth * block_columns;
}

void multiply_alone(const Matrix& output, const Matrix& left, const Operand& right, const float* bias,
                    const Matrix& addend) {
  const KernelTable& table = kernels();
  const int64_t depth = left.columns, depth_blocks = divide_up(depth, block_depth);
  for (int64_t depth_block = 0; depth_block < depth_blocks; ++depth_block) {
    const auto [start, count] = share(depth, depth_blocks, depth_block, cache_line);
    Product product = {output, left.column_range(start, count), right.packed, depth_block == 0 ? bias : nullptr,
                       depth_block == 0 ? addend : output};
    if (right.packed.data == nullptr && is_ready(right.matrix)) {
      product.right = {right.matrix.data, right.matrix.stride, table.panel_width};
    }
    if (product.right.data != nullptr) {
      product.right.data += start * product.right.stride;
      table.multiply(product);
      continue;
    }
    const Buffer panels = allocate(block_depth * block_columns);
    for (int64_t column = 0; column < output.columns; column += block_columns) {
      const int64_t columns = std::min(block_columns, output.columns - column);
      const Panels block = table.pack(right.matrix.row_range(start, count).column_range(column, columns), panels.get());
      for (int64_t row = 0; row < output.rows; row += block_rows) {
        const int64_t rows = std::min(block_rows, output.rows - row);
        table.multiply({output.row_range(row, rows).column_range(column, columns), product.left.row_range(row, rows),
                        block, product.bias != nullptr ? bias + column : nullptr,
                        product.addend.row_range(row, rows).column_range(column, columns)});
      }
    }
  }
}

/// Into how many parts to cut the columns, so that with the rows cut too the largest part is least.
int64_t column_parts(Team team, const Matrix& output) {
  const int64_t panels = divide_up(output.columns, kernels().panel_width);
  const auto cost = [&](int64_t parts) {  // packing a panel costs as much as multiplying some rows by it
    return divide_up(panels, parts) * (divide_up(output.rows, team.size / parts) + block_rows);
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= team.size; ++parts) {
    if (cost(parts) < cost(best)) best = parts;
  }
  return best;
}

}  // namespace

int64_t packed_size(const Matrix& matrix) { return matrix.rows * round_up(matrix.columns, kernels().panel_width); }

void multiply(Team team, const Matrix& output, const Matrix& left, const Operand& right, const float* bias,
              const Matrix& addend) {
  const int64_t panel_width = kernels().panel_width;
  const int64_t across = column_parts(team, output), down = team.size / across;
  Team{across * down}.run([&](int64_t member) {
    const Share rows = share(output.rows, down, member / across, tile_rows);
    const Share columns = share(output.columns, across, member % across, panel_width);
    if (rows.count == 0 || columns.count == 0) return;
    const auto part = [&](const Matrix& matrix) {
      return matrix.row_range(rows.first, rows.count).column_range(columns.first, columns.count);
    };
    Operand strip = {right.matrix.column_range(columns.first, columns.count), right.packed};
    if (strip.packed.data != nullptr) strip.packed.data += columns.first / panel_width * strip.packed.panel_stride;
    multiply_alone(part(output), left.row_range(rows.first, rows.count), strip,
                   bias != nullptr ? bias + columns.first : nullptr, part(addend));
  });
}

}  // namespace abrupt::ops::cpu
