#pragma once

#include "ops/block.hpp"

// FiP's attention. A query sees only the keys that its mask allows, and its weights sum to at most 1.

namespace abrupt::ops {

constexpr double causal_norm_epsilon = 1e-5;

struct AttentionWeights {
  Affine query, key, value, output;
  int64_t heads = 1;
};

/// The inputs are [..., variable, width] and `mask` is bool [..., query, key], all broadcast together. The mask must
/// hide at least one key from each query.
at::Tensor causal_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                            const at::Tensor& mask, const AttentionWeights& weights, Precision precision,
                            const Tap& tap = {});

/// [..., variable] to [..., variable, width].
at::Tensor embed_cells(const at::Tensor& cells, const at::Tensor& directions, const at::Tensor& offsets);

struct FipBlockWeights {
  AttentionWeights attention;
  Affine attention_norm, mlp_input, mlp_output, mlp_norm;
};

/// A post-norm block with ReLU, whose keys and values come from the embedded cells and not from its input.
struct FipBlockCall {
  const at::Tensor& input;       ///< [row, variable, width]
  const at::Tensor& cells;       ///< [row, variable]
  const at::Tensor& directions;  ///< [variable, width]
  const at::Tensor& offsets;     ///< [variable, width]
  const at::Tensor& mask;        ///< bool [row, query, key]
  const FipBlockWeights& weights;
  Compute compute{};
  Tap tap{};  ///< sees every hook that lies strictly between input and output
};

at::Tensor fip_block(const FipBlockCall& call);

/// The definition.
at::Tensor plain_fip_block(const FipBlockCall& call);

}  // namespace abrupt::ops
