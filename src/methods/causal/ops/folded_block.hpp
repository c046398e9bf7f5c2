#pragma once

#include <span>

#include "ops/cpu/kernels.hpp"

// FiP's block. A cell is one number, so its key and its value are each cell × slope + intercept, with vectors that all
// rows share. With those folded into the maps of the queries and of the output, attention is two large products.

namespace abrupt::ops::cpu {

/// A weight and its bias, or the gradients of those.
struct FoldedPart {
  Matrix weight;
  float* bias = nullptr;
};

struct FoldedWeights {
  /// Both [head × 2 × key, width]. The bias of the first is of its rows, and that of the second of its columns.
  FoldedPart to_scores, to_output;
  FoldedPart attention_norm, mlp_input, mlp_output, mlp_norm;
};

/// Inputs and outputs have a row for each query: each variable of each of the table's rows.
struct FoldedBlock {
  FoldedWeights weights;
  Matrix cells;
  const bool* mask = nullptr;  ///< [query, key]
  float norm_epsilon = 0;
};

/// How many threads share the queries. Each sums gradients of its own.
int64_t folded_workers(const FoldedBlock& block);
/// The floats that `folded_forward` saves for `folded_backward`.
int64_t folded_saved_size(const FoldedBlock& block);

/// Without `saved`, keeps nothing.
void folded_forward(const FoldedBlock& block, const Matrix& input, const Matrix& output, float* saved);

/// Writes `input_gradient`, and adds to the `sums` of each of that many workers.
void folded_backward(const FoldedBlock& block, const Matrix& input, float* saved, const Matrix& gradient,
                     const Matrix& input_gradient, std::span<const FoldedWeights> sums);

}  // namespace abrupt::ops::cpu
