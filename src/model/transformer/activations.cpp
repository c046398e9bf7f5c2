#include "model/transformer/layout.hpp"
#include "model/transformer/transformer.hpp"
#include "ops/block.hpp"
#include "ops/cpu/instruction_sets.hpp"
#include "ops/cuda/block.hpp"

namespace abrupt {
namespace {

/// The values that one block keeps for one position.
struct Kept {
  int64_t floats = 0;
  int64_t operands = 0;  ///< of products, so in their precision
};

Kept by_reference(const ModelOptions& model, int64_t patterns, bool bf16) {
  const BlockForm& form = model.block;
  const int64_t width = model.width, hidden = model.mlp_width.value_or(0);
  const int64_t head_width = head_width_of(model), heads = form.heads + form.key_heads.value_or(form.heads);
  const int64_t normalized = 2 * width + (form.query_key_norm == QueryKeyNorm::none ? 0 : heads * head_width);
  const int64_t norms = (form.norm == NormKind::rms_norm ? 2 : 1) * normalized;
  const int64_t rounded_inputs = bf16 ? (form.gated_mlp ? 5 : 4) : 2;  // each product rounds a copy of its own
  return {norms + (form.gated_mlp ? 3 : 1) * hidden + patterns,
          rounded_inputs * width + 4 * form.heads * head_width + hidden + (bf16 ? patterns : 0)};
}

Kept by_fused(const ModelOptions& model, int64_t patterns, bool bf16) {
  const int64_t hidden = (model.block.gated_mlp ? 3 : 2) * model.mlp_width.value_or(0);
  return {2 * model.width + patterns, 6 * model.width + hidden + (bf16 ? patterns : 0)};
}

/// The least that it keeps, which is in bf16 on AMX.
Kept by_tuned(const ModelOptions& model, int64_t positions, bool bf16) {
  const BlockForm& form = model.block;
  const int64_t hidden = (form.gated_mlp ? 2 : 1) * model.mlp_width.value_or(0);
  const int64_t heads = 2 * (form.heads + form.key_heads.value_or(form.heads)) * head_width_of(model);
  const int64_t patterns = form.heads * ops::cpu::kernels().pattern_size(positions, form.causal) / positions;
  return {4 * model.width + heads + patterns + (bf16 ? hidden / 2 : hidden), 0};
}

}  // namespace

/// Of the blocks alone, so it errs a little low.
double TransformerArchitecture::activation_bytes(int64_t sequences, int64_t positions, const Compute& compute) const {
  const ModelOptions& model = options_;
  const bool bf16 = compute.precision == Precision::bf16;
  const int64_t patterns = model.block.heads * positions;
  const std::string path = training_kernels(compute, false);
  Kept kept = by_reference(model, patterns, bf16);
  if (path == "fused" || path == "libtorch") {
    const auto attention = ops::cuda::choose_attention(model.block, model.width, positions, compute);
    kept = by_fused(model, attention == ops::cuda::Attention::definition ? patterns : 0, bf16);
  } else if (path != "reference") {
    kept = by_tuned(model, positions, bf16);
  }
  const auto per_position = static_cast<double>(4 * kept.floats + (bf16 ? 2 : 4) * kept.operands);
  double per_block = per_position * static_cast<double>(sequences) * static_cast<double>(positions);
  if (bf16 && kept.operands > 0) {  // LibTorch's products keep their rounded weights too
    const int64_t hidden = (model.block.gated_mlp ? 3 : 2) * model.mlp_width.value_or(0);
    per_block += 2 * static_cast<double>(model.width) * static_cast<double>(2 * model.width + hidden);
  }
  const auto layers = static_cast<double>(model.layers);
  if (!compute.recompute || model.dropout > 0) return per_block * layers;  // a block with dropout is not recomputed
  return per_block + 4 * layers * static_cast<double>(model.width * positions) * static_cast<double>(sequences);
}

}  // namespace abrupt
