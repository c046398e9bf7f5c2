#pragma once

#include "ops/cpu/product.hpp"

// Products in any precision that `has_kernels_for`. In bf16 and int16, two terms of a sum are rounded into the bits of
// one float, a pair. What is left is an ordinary product of half the depth, whose tiles use another instruction.
// Operands in fp32 stay as they are, and so do those for AMX, which amx_product.hpp rounds a piece at a time.

namespace abrupt::ops::cpu {

bool runs_on_amx(Precision precision);

/// The floats of memory that rounding a matrix of these sizes takes, as either operand and transposed or not.
int64_t rounded_size(Precision precision, int64_t rows, int64_t columns);

/// From [rows, terms] to [rows, pairs], and from [terms, columns] to [pairs, columns]. A transposed view stays one.
Operand rounded_left(ThreadGroup threads, Precision precision, const Matrix& matrix, float* memory);
Operand rounded_right(ThreadGroup threads, Precision precision, const Matrix& matrix, float* memory);

/// Rounds a right operand, and packs it into `packed_size(matrix)` floats.
Operand packed_right(Precision precision, const Matrix& matrix, float* panels);

/// `multiply`, for the operands that the functions above return.
void multiply_rounded(ThreadGroup threads, const Matrix& output, const Operand& left, const Operand& right,
                      const float* bias = nullptr, const Matrix& addend = {}, Lookahead* lookahead = nullptr);

}  // namespace abrupt::ops::cpu
