#pragma once

#include "ops/cpu/chunk.hpp"

// A block's passes over a whole batch, whose sequences are the rows of `input` one after another.

namespace abrupt::ops::cpu {

/// How a batch is cut into chunks and dealt to threads. One of the two thread groups has a single member.
///
/// While a block's weights are small, each of `workers` takes its own sequences through the block, a chunk at a time,
/// and sums its own weight gradients. Otherwise `threads` shares each step of each chunk, and sums in one place.
struct Plan {
  int64_t chunks = 1;
  ThreadGroup workers;
  ThreadGroup threads;
};

Plan plan_batch(const Block& block, int64_t sequences);

/// The floats that `forward` saves for `backward`.
int64_t saved_size(const Block& block, const Plan& plan, int64_t sequences);

/// Without `saved`, keeps nothing.
void forward(Block block, const Plan& plan, const Matrix& input, const Matrix& output, float* saved);

/// Writes `input_gradient`, and those of `gradients` that are present, which must be contiguous.
void backward(Block block, const Plan& plan, const Matrix& input, float* saved, const Matrix& gradient,
              const Matrix& input_gradient, const BlockData& gradients);

}  // namespace abrupt::ops::cpu
