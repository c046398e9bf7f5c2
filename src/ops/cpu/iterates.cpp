#include "ops/cpu/iterates.hpp"

#include <algorithm>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/rounding.hpp"

namespace abrupt::ops::cpu {
namespace {

/// A smaller product has too few panels for its symmetry to save much.
constexpr int64_t least_symmetric_rows = 129;

/// output = factor × input + diagonal × I, for the part of a matrix whose first row has its diagonal in `column`.
void scale_part(const Matrix& input, const Result& result, const Matrix& output, int64_t column) {
  if (result.factor != 1 || input.data != output.data)
    kernels().scale(input, static_cast<float>(result.factor), output);
  if (result.diagonal == 0) return;
  for (int64_t row = std::max<int64_t>(-column, 0); row < std::min(input.rows, input.columns - column); ++row) {
    output.row(row)[column + row] += static_cast<float>(result.diagonal);
  }
}

void scale_rows(ThreadGroup threads, const Matrix& input, const Result& result) {
  threads.split(input.rows, tile_rows, [&](int64_t first, int64_t count) {
    scale_part(input.row_range(first, count), result, result.iterate->values.row_range(first, count), first);
  });
}

void round_piece(const Piece& piece, const Result& result) {
  if ((result.uses & as_left) != 0) piece.to_left(result.iterate->left);
  if ((result.uses & as_right) != 0) piece.to_right(result.iterate->right);
  if ((result.uses & as_transposed_right) != 0) piece.transposed().to_right(result.iterate->transposed_right);
}

}  // namespace

Iterates::Iterates(ThreadGroup threads, Precision precision)
    : threads_(threads), precision_(precision), amx_(runs_on_amx(precision)) {}

Iterate Iterates::place(int64_t rows, int64_t columns, unsigned uses) {
  const auto lay_out = [&](Arena& arena) -> Iterate {
    if (!amx_) return {arena.matrix(rows, columns)};
    const auto tiles = [&](Uses use, int64_t outer, int64_t terms) {
      return (uses & use) != 0 ? place_tiles(arena, outer, terms) : AmxTiles{};
    };
    return {{nullptr, rows, columns},
            tiles(as_left, rows, columns),
            tiles(as_right, columns, rows),
            tiles(as_transposed_right, rows, columns)};
  };
  Arena measure;
  lay_out(measure);
  Arena arena(memory_.emplace_back(allocate(measure.size())).get());
  return lay_out(arena);
}

void Iterates::load(const Matrix& matrix, std::span<const float> factors, const Result& result) const {
  const auto scale = [&](int64_t first, int64_t column, const Matrix& target) {
    for (int64_t row = 0; row < target.rows; ++row) {
      kernels().scale(matrix.row_range(first + row, 1).column_range(column, target.columns), factors[first + row],
                      target.row_range(row, 1));
    }
  };
  if (!amx_) {
    return threads_.split(matrix.rows, tile_rows, [&](int64_t first, int64_t count) {
      scale(first, 0, result.iterate->values.row_range(first, count));
    });
  }
  each_piece(threads_, matrix.rows, matrix.columns, [&](const Piece& piece) {
    scale(piece.row, piece.column, piece.values);
    round_piece(piece, result);
  });
}

void Iterates::multiply(const IterateProduct& product, std::initializer_list<Result> results) const {
  if (amx_) return multiply_on_amx(product, results);
  const Result& first = *results.begin();
  const Matrix &output = first.iterate->values, &left = product.left.values;
  const Matrix right = product.transposes_right ? product.right.values.transposed() : product.right.values;
  if (product.addend_factor != 0) scale_rows(threads_, right, {first.iterate, 0, product.addend_factor});
  const Matrix addend = product.addend_factor != 0 ? output : Matrix{};

  const int64_t left_size = round_up(rounded_size(precision_, left.rows, left.columns), cache_line);
  const Buffer pairs = allocate(left_size + rounded_size(precision_, right.rows, right.columns));
  const Operand rows = rounded_left(threads_, precision_, left, pairs.get());
  const bool is_gram = product.transposes_right && &product.left == &product.right;
  const Operand factor =
      is_gram ? rows.transposed() : rounded_right(threads_, precision_, right, pairs.get() + left_size);
  product.symmetric&& output.rows >= least_symmetric_rows
      ? multiply_symmetric(threads_, output, rows, factor, addend)
      : cpu::multiply(threads_, output, rows, factor, nullptr, addend);
  for (const Result& result : results) scale_rows(threads_, output, result);
}

void Iterates::multiply_on_amx(const IterateProduct& product, std::initializer_list<Result> results) const {
  const Iterate& right = product.right;
  const AmxOperand factor = product.transposes_right ? AmxOperand{right.values.transposed(), right.transposed_right}
                                                     : AmxOperand{right.values, right.right};
  const PieceOptions options = {.upper_only = product.symmetric};
  each_piece(threads_, {product.left.values, product.left.left}, factor, options, [&](const Piece& piece) {
    const Matrix& values = piece.values;
    if (product.addend_factor != 0) {
      const Matrix addend = piece.widened(right.right, piece.spare(0), static_cast<float>(product.addend_factor));
      for (int64_t row = 0; row < values.rows; ++row) kernels().add(values.columns, addend.row(row), values.row(row));
    }
    for (const Result& result : results) {
      const Matrix place = result.iterate->values.row_range(piece.row, values.rows);
      scale_part(values, result, result.uses != 0 ? values : place.column_range(piece.column, values.columns),
                 piece.row - piece.column);
      round_piece(piece, result);
      if (const int64_t own = piece.column == piece.row ? block_side : 0; product.symmetric && own < values.columns) {
        round_piece({piece.column + own, piece.row, values.column_range(own, values.columns - own).transposed()},
                    result);
      }
    }
  });
}

}  // namespace abrupt::ops::cpu
