#pragma once

#include "ops/cpu/kernels.hpp"

// The embedding that ops/embedding.cpp defines, a sequence at a time.

namespace abrupt::ops::cpu {

struct Embedding {
  BlockForm form;
  int64_t sequences = 0;
  int64_t positions = 0;
  int64_t fixed_token = -1;
};

/// The weights or their gradients, contiguous. The norm's may be absent.
struct EmbeddingData {
  Matrix tokens, positions;
  float* norm_weight;
  float* norm_bias;
};

void embed(const Embedding& embedding, const int64_t* tokens, const EmbeddingData& weights, const Matrix& output);

void embed_backward(const Embedding& embedding, const int64_t* tokens, const EmbeddingData& weights,
                    const Matrix& gradient, const EmbeddingData& gradients);

}  // namespace abrupt::ops::cpu
