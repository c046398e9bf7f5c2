#pragma once

#include <cstdint>
#include <optional>

namespace abrupt {

enum class NormKind { layer_norm, rms_norm };
/// `post` normalises after each residual sum, as BERT does; `pre` normalises each branch's input; `branch_output`
/// normalises what each branch adds to the residual stream, as OLMo 2 does.
enum class NormPlace { post, pre, branch_output };
/// `gelu` is the exact one.
enum class Activation { gelu, gelu_tanh, relu, silu };
/// `learned` adds a row for each position to the embeddings; `rotary` turns queries and keys in every block.
enum class PositionEncoding { learned, rotary };
/// A norm on queries and one on keys, before they are turned: over each head (Qwen3), or over all at once (OLMo 2).
enum class QueryKeyNorm { none, each_head, all_heads };

/// LLaMA 3's way to longer sequences. A rotary frequency that makes fewer than `low_turns` in `original_positions` is
/// divided by `factor`, one that makes more than `high_turns` stays, and those between are blended.
struct RotaryScaling {
  double factor = 1;
  double low_turns = 1;
  double high_turns = 4;
  int64_t original_positions = 8192;
};

/// What a transformer block computes, apart from its weights.
struct BlockForm {
  int64_t heads = 8;
  NormKind norm = NormKind::layer_norm;
  NormPlace norm_place = NormPlace::post;
  double norm_epsilon = 1e-12;
  Activation activation = Activation::gelu;
  bool causal = false;
  /// The heads of keys and values, each shared by as many neighbouring query heads; `heads` if empty.
  std::optional<int64_t> key_heads{};
  bool gated_mlp = false;  ///< the hidden units are activation(gate) × input; with `silu` that is SwiGLU
  PositionEncoding position_encoding = PositionEncoding::learned;
  double rotary_base = 10000;
  double rotary_fraction = 1;  ///< the share of each head that is turned, from its start
  RotaryScaling rotary_scaling{};
  std::optional<int64_t> head_width{};  ///< width / `heads` if empty
  QueryKeyNorm query_key_norm = QueryKeyNorm::none;
  bool parallel_branches = false;             ///< the MLP reads the block's input, as attention does
  std::optional<int64_t> attention_window{};  ///< the most keys that a causal query sees, its own among them
};

}  // namespace abrupt
