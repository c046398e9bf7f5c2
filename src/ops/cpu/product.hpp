#pragma once

#include "ops/cpu/buffer.hpp"
#include "ops/cpu/thread_group.hpp"

namespace abrupt::ops::cpu {

/// An operand of a product, which may be a transposed view. A right one that is used again and again is packed ahead.
struct Operand {
  Matrix matrix;
  Panels packed = {};
  Precision precision = Precision::fp32;  ///< of both operands. rounding.hpp makes those in bf16 and int16
  Matrix scales = {};   ///< in int16: a row for each `depth_block`, with a scale for each left row or right column
  AmxTiles tiles = {};  ///< on AMX, in place of `packed`

  /// A left operand as the right one of its transpose.
  Operand transposed() const { return {.matrix = matrix.transposed(), .precision = precision, .scales = scales}; }
};

/// A long sum is taken in blocks, and always in these, so that every way of multiplying rounds alike. `depth` counts
/// floats, each of which may hold a pair of terms.
int64_t depth_blocks(int64_t depth);
Share depth_block(int64_t depth, int64_t index);

/// The floats that packing this matrix takes.
int64_t packed_size(const Matrix& matrix);

/// output = left × right + bias + addend, for any sizes. The last two may be absent; the addend may be the output.
/// The result has the same bits for any threads, and whether or not `right` was packed. Only a thread group of one
/// takes a `lookahead`.
void multiply(ThreadGroup threads, const Matrix& output, const Operand& left, const Operand& right,
              const float* bias = nullptr, const Matrix& addend = {}, Lookahead* lookahead = nullptr);

/// The same for an output that is symmetric, at little over half the cost. `right` must not be packed.
void multiply_symmetric(ThreadGroup threads, const Matrix& output, const Operand& left, const Operand& right,
                        const Matrix& addend = {});

}  // namespace abrupt::ops::cpu
