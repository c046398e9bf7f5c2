#pragma once

#include "ops/cpu/buffer.hpp"
#include "ops/cpu/thread_group.hpp"

// Products in bf16 on AMX, where `kernels().squares` is there. AMX multiplies faster than memory delivers fp32, so an
// operand is rounded a piece at a time as it is reached, and a result can be rounded while it is still in the cache.

namespace abrupt::ops::cpu {

/// An operand: a matrix that is yet to be rounded, or else its sizes and its squares.
struct Factor {
  Matrix matrix;
  Squares squares = {};
};

/// Room for an operand whose sums have that many `terms`, for `outer` rows of a left one or columns of a right one.
Squares place_squares(Arena& arena, int64_t outer, int64_t terms);
Factor place_left(Arena& arena, int64_t rows, int64_t columns);
Factor place_right(Arena& arena, int64_t rows, int64_t columns);

/// output = left × right + bias + addend, as `multiply` has it.
void multiply_in_squares(ThreadGroup threads, const Matrix& output, const Factor& left, const Factor& right,
                         const float* bias = nullptr, const Matrix& addend = {}, Lookahead* lookahead = nullptr);

/// A small part of a product. It starts on whole blocks, and its values may be changed.
struct Piece {
  int64_t row, column;
  Matrix values;

  /// A matrix like `values`, of which each piece has three.
  Matrix spare(int index) const;
  /// Rounds it into its place in an operand that has the product's shape.
  void to_left(const Squares& whole) const;
  void to_right(const Squares& whole) const;
  /// The same place in a right operand, times `factor`.
  Matrix widened(const Squares& whole, const Matrix& target, float factor = 1) const;

  Piece with(const Matrix& other) const { return {row, column, other}; }
  Piece transposed() const { return {column, row, values.transposed()}; }
};

struct Pieces {
  const float* bias = nullptr;
  Lookahead* lookahead = nullptr;
  /// Leaves out the blocks below the diagonal. Otherwise one thread takes all the pieces of a column, from the top.
  bool upper_only = false;
};

/// Hands each piece of left × right + bias to `use`, and stores none.
void each_piece(ThreadGroup threads, const Factor& left, const Factor& right, const Pieces& options,
                c10::function_ref<void(const Piece&)> use);

/// The same for the pieces of a matrix, whose values `use` must fill in itself.
void each_piece(ThreadGroup threads, int64_t rows, int64_t columns, c10::function_ref<void(const Piece&)> use);

}  // namespace abrupt::ops::cpu
