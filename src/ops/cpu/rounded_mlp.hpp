#pragma once

#include "ops/cpu/chunk.hpp"

// A block's MLP on AMX. Its hidden units are in fp32 only a piece at a time, and in bf16 between the products.

namespace abrupt::ops::cpu {

void rounded_mlp(const Chunk& chunk, const Matrix& input, const Matrix& output, const Matrix& residual);

/// Leaves the gradient of the output's bias to the caller.
void rounded_mlp_backward(const Chunk& chunk, const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
                          const Matrix& addend, const BlockData& sums);

}  // namespace abrupt::ops::cpu
