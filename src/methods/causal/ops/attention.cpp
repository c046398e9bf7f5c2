#include "methods/causal/ops/attention.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>
#include <limits>

namespace abrupt::ops {
namespace {

/// exp(scores) over the larger of 1 and its sum. `scores` must be 0 wherever `allowed` is.
at::Tensor causal_pattern(const at::Tensor& scores, const at::Tensor& allowed) {
  const at::Tensor top = scores.detach().amax(-1, true);  // at least 0
  const at::Tensor weights = (scores - top).exp() * allowed;
  return weights * weights.sum(-1, true).maximum((-top).exp()).reciprocal();
}

}  // namespace

at::Tensor causal_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                            const at::Tensor& mask, const AttentionWeights& weights, Precision precision,
                            const Tap& tap) {
  const auto see = [&](const char* hook, const at::Tensor& activation) {
    return tap ? tap(hook, activation) : activation;
  };
  const auto by_head = [&](const char* hook, const at::Tensor& input, const Affine& map) {
    return see(hook, linear(input, map, precision).unflatten(-1, {weights.heads, -1})).transpose(-3, -2);
  };
  const at::Tensor query = by_head("attn.hook_q", queries, weights.query);  // [..., head, variable, head width]
  const at::Tensor key = by_head("attn.hook_k", keys, weights.key),
                   value = by_head("attn.hook_v", values, weights.value);
  const at::Tensor hidden = ~mask.unsqueeze(-3), allowed = (~hidden).type_as(query);

  at::Tensor scores = product(query, key.mT(), precision) * (allowed / std::sqrt(query.size(-1)));
  if (tap) {
    scores = scores.masked_fill(hidden, -std::numeric_limits<double>::infinity());
    scores = tap("attn.hook_attn_scores", scores).masked_fill(hidden, 0);
  }
  at::Tensor pattern = causal_pattern(scores, allowed);
  if (tap) pattern = tap("attn.hook_pattern", pattern) * allowed;  // no hook lets a variable read itself
  const at::Tensor mixed = see("attn.hook_z", product(pattern, value, precision).transpose(-3, -2));
  return linear(mixed.flatten(-2), weights.output, precision);
}

at::Tensor embed_cells(const at::Tensor& cells, const at::Tensor& directions, const at::Tensor& offsets) {
  return offsets.addcmul(cells.unsqueeze(-1), directions);
}

at::Tensor plain_fip_block(const FipBlockCall& call) {
  const auto& [input, cells, directions, offsets, mask, weights, compute, tap] = call;
  const Tap see = tap ? tap : [](std::string_view, const at::Tensor& activation) { return activation; };
  const BlockForm form = {.norm_epsilon = causal_norm_epsilon};
  const at::Tensor embedded = see("hook_embed", embed_cells(cells, directions, offsets));
  const at::Tensor attended =
      causal_attention(input, embedded, embedded, mask, weights.attention, compute.precision, tap);
  const at::Tensor middle =
      normalize(see("hook_resid_mid", input + see("hook_attn_out", attended)), weights.attention_norm, form);
  const at::Tensor hidden = see("mlp.hook_pre", linear(middle, weights.mlp_input, compute.precision)).relu();
  const at::Tensor mapped =
      see("hook_mlp_out", linear(see("mlp.hook_post", hidden), weights.mlp_output, compute.precision));
  return normalize(see("hook_resid_post", middle + mapped), weights.mlp_norm, form);
}

}  // namespace abrupt::ops
