#include "ops/block.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <limits>
#include <numbers>

namespace abrupt::ops {
namespace {

at::Tensor normalize_heads(const at::Tensor& heads, const Affine& weights, const BlockForm& form) {
  if (form.query_key_norm == QueryKeyNorm::none) return heads;
  if (form.query_key_norm == QueryKeyNorm::each_head) return normalize(heads, weights, form);
  return normalize(heads.flatten(2), weights, form).view(heads.sizes());
}

at::Tensor scaled_frequencies(const at::Tensor& frequencies, const RotaryScaling& scaling) {
  if (scaling.factor == 1) return frequencies;
  const auto turns = frequencies * (static_cast<double>(scaling.original_positions) / (2 * std::numbers::pi));
  const auto kept = ((turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns)).clamp(0, 1);
  return frequencies * (kept + (1 - kept) / scaling.factor);
}

at::Tensor tapped(const BlockCall& call, std::string_view point, const at::Tensor& activation) {
  return call.tap ? call.tap(point, activation) : activation;
}

LinearMap plain_maps(Precision precision) {
  return [=](const char*, const at::Tensor& input, const Affine& weights) { return linear(input, weights, precision); };
}

using Normalize = std::function<at::Tensor(const at::Tensor& state)>;

/// The output projection as a sum over the heads, whose terms the tap sees.
at::Tensor sum_of_results(const BlockCall& call, const at::Tensor& mixed, const LinearMap& map) {
  const auto project = [&](const at::Tensor& heads) {
    return map("attn.output", heads, call.weights.attention_output);
  };
  const at::Tensor alone = mixed.mT().diag_embed(0, 2, 3).flatten(3);  // each head, with zeros for the others
  const at::Tensor bias = project(mixed.new_zeros({1, 1, alone.size(3)}));
  return call.tap("attn.hook_result", project(alone) - bias).sum(2) + bias;
}

/// `normalized` leads from the block's input to what the heads read.
at::Tensor attention(const BlockCall& call, const Normalize& normalized, const LinearMap& map) {
  const at::Tensor shared = normalized(call.input);
  const auto by_head = [&](const char* name, const std::string& letter, const Affine& weights, int64_t heads) {
    if (!call.taps_heads) return map(name, shared, weights).unflatten(-1, {heads, -1});
    const at::Tensor own = call.tap("hook_" + letter + "_input", call.input.unsqueeze(2).expand({-1, -1, heads, -1}));
    const at::Tensor mapped = map(name, normalized(own.flatten(1, 2)), weights);
    return mapped.view({own.size(0), own.size(1), heads, heads, -1}).diagonal(0, 2, 3).mT();
  };
  const int64_t key_heads = call.form.key_heads.value_or(call.form.heads);
  at::Tensor query = by_head("attn.query", "q", call.weights.query, call.form.heads);
  at::Tensor key = by_head("attn.key", "k", call.weights.key, key_heads);
  at::Tensor value = by_head("attn.value", "v", call.weights.value, key_heads);
  const at::Tensor mixed = head_outputs(call, std::move(query), std::move(key), std::move(value));
  return call.taps_heads ? sum_of_results(call, mixed, map)
                         : map("attn.output", mixed.flatten(2), call.weights.attention_output);
}

at::Tensor mlp(const BlockCall& call, const at::Tensor& input, const LinearMap& map,
               Kernels kernels = Kernels::reference) {
  const BlockWeights& weights = call.weights;
  const auto mapped = [&] { return map("mlp.input", input, weights.mlp_input); };
  const auto pre =
      tapped(call, "mlp.hook_pre", call.form.gated_mlp ? map("mlp.gate", input, weights.mlp_gate) : mapped());
  auto post = activate(pre, call.form.activation, kernels);
  if (call.form.gated_mlp) post = post * tapped(call, "mlp.hook_pre_linear", mapped());
  return map("mlp.output", tapped(call, "mlp.hook_post", post), weights.mlp_output);
}

}  // namespace

at::Tensor product(const at::Tensor& left, const at::Tensor& right, Precision precision) {
  if (precision != Precision::bf16) return left.matmul(right);
  return left.to(at::kBFloat16).matmul(right.to(at::kBFloat16)).to(left.scalar_type());
}

at::Tensor linear(const at::Tensor& input, const Affine& weights, Precision precision) {
  if (precision != Precision::bf16) return at::linear(input, weights.weight, weights.bias);
  const auto output = product(input, weights.weight.t(), precision);
  return weights.bias.defined() ? output + weights.bias : output;
}

int64_t turned_width(int64_t head_width, const BlockForm& form) {
  return static_cast<int64_t>(static_cast<double>(head_width) * form.rotary_fraction);
}

at::Tensor rotary_turns(int64_t positions, int64_t head_width, const BlockForm& form, c10::Device device) {
  const auto fp32 = at::TensorOptions(device).dtype(at::kFloat);
  const int64_t width = turned_width(head_width, form);
  const auto frequencies = at::pow(form.rotary_base, at::arange(0, width, 2, fp32) / width).reciprocal();
  const auto angles = at::arange(positions, fp32).unsqueeze(1) * scaled_frequencies(frequencies, form.rotary_scaling);
  return at::stack({angles.cos(), angles.sin()});
}

at::Tensor rotate(const at::Tensor& heads, const at::Tensor& turns) {
  const auto cosine = turns[0].unsqueeze(1), sine = turns[1].unsqueeze(1);
  const int64_t pairs = turns.size(-1);
  const auto parts = heads.split_with_sizes({pairs, pairs, heads.size(-1) - 2 * pairs}, -1);
  const auto first = parts[0] * cosine - parts[1] * sine, second = parts[1] * cosine + parts[0] * sine;
  return at::cat({first, second, parts[2].type_as(first)}, -1);
}

at::Tensor for_each_query_head(const at::Tensor& heads, const BlockForm& form) {
  if (heads.size(2) == form.heads) return heads;
  return heads.unsqueeze(3).expand({-1, -1, -1, form.heads / heads.size(2), -1}).flatten(2, 3);
}

at::Tensor visible_scores(const at::Tensor& scores, const BlockForm& form) {
  if (!form.causal) return scores;
  const auto all = at::ones({scores.size(-2), scores.size(-1)}, scores.options().dtype(at::kBool));
  const auto hidden = form.attention_window ? all.triu(1) | all.tril(-*form.attention_window) : all.triu(1);
  return scores.masked_fill(hidden, -std::numeric_limits<double>::infinity());
}

at::Tensor activate(const at::Tensor& input, Activation activation) {
  if (activation == Activation::silu) return at::silu(input);
  if (activation == Activation::relu) return input.relu();
  return at::gelu(input, activation == Activation::gelu ? "none" : "tanh");
}

at::Tensor normalize(const at::Tensor& input, const Affine& weights, const BlockForm& form, const Tap& tap,
                     const std::string& name) {
  if (tap) {
    const auto centered = form.norm == NormKind::layer_norm ? input - input.mean(-1, true) : input;
    const auto scale = tap(name + ".hook_scale", (centered.square().mean(-1, true) + form.norm_epsilon).sqrt());
    const auto scaled = tap(name + ".hook_normalized", centered / scale) * weights.weight;
    return weights.bias.defined() ? scaled + weights.bias : scaled;
  }
  if (form.norm == NormKind::layer_norm) {
    return at::layer_norm(input, {input.size(-1)}, weights.weight, weights.bias, form.norm_epsilon);
  }
  return input * (input.square().mean(-1, true) + form.norm_epsilon).rsqrt() * weights.weight;
}

at::Tensor head_outputs(const BlockCall& call, at::Tensor query, at::Tensor key, at::Tensor value) {
  const BlockForm& form = call.form;
  query = normalize_heads(tapped(call, "attn.hook_q", query), call.weights.query_norm, form);
  key = normalize_heads(tapped(call, "attn.hook_k", key), call.weights.key_norm, form);
  value = tapped(call, "attn.hook_v", value);
  if (form.position_encoding == PositionEncoding::rotary) {
    const auto turns = rotary_turns(query.size(1), query.size(3), form, query.device());
    query = tapped(call, "attn.hook_rot_q", rotate(query, turns));
    key = tapped(call, "attn.hook_rot_k", rotate(key, turns));
  }
  query = query.transpose(1, 2);  // [batch, head, position, head width]
  key = for_each_query_head(key, form).transpose(1, 2);
  value = for_each_query_head(value, form).transpose(1, 2);

  auto scores = product(query, key.mT(), call.compute.precision) / std::sqrt(query.size(-1));
  scores = call.mask.defined() ? scores.masked_fill(~call.mask, -std::numeric_limits<double>::infinity())
                               : visible_scores(scores, form);
  scores = tapped(call, "attn.hook_attn_scores", call.edit.edit_scores(scores));
  const auto pattern = tapped(call, "attn.hook_pattern", call.edit.edit_pattern(scores.softmax(-1)));
  return tapped(call, "attn.hook_z", product(pattern, value, call.compute.precision).transpose(1, 2));
}

at::Tensor mlp_output(const BlockCall& call, const at::Tensor& input) {
  return mlp(call, input, plain_maps(call.compute.precision), call.compute.kernels);
}

at::Tensor plain_block(const BlockCall& call) { return block_with_maps(call, plain_maps(call.compute.precision)); }

at::Tensor block_with_maps(const BlockCall& call, const LinearMap& map) {
  // Each norm is the identity but in its own place.
  const auto norm_at = [&](NormPlace place, const Affine& weights, const char* name) -> Normalize {
    if (place != call.form.norm_place) return std::identity();
    return [&, name](const at::Tensor& state) {
      return normalize(state, weights, call.form, call.taps_norms ? call.tap : nullptr, name);
    };
  };
  const auto ln1 = [&](NormPlace place) { return norm_at(place, call.weights.attention_norm, "ln1"); };
  const auto ln2 = [&](NormPlace place) { return norm_at(place, call.weights.mlp_norm, "ln2"); };
  using enum NormPlace;
  const auto mapped = [&](const at::Tensor& state) {
    return tapped(call, "hook_mlp_out",
                  ln2(branch_output)(mlp(call, ln2(pre)(tapped(call, "hook_mlp_in", state)), map)));
  };
  const auto last_sum = [&](const at::Tensor& sum) {
    return call.form.norm_place == post ? tapped(call, "hook_resid_post", sum) : sum;  // else it is the output
  };

  const auto sum = call.input + tapped(call, "hook_attn_out", ln1(branch_output)(attention(call, ln1(pre), map)));
  if (!call.weights.has_mlp()) return ln1(post)(last_sum(sum));
  if (call.form.parallel_branches) return sum + mapped(call.input);
  const auto middle = ln1(post)(tapped(call, "hook_resid_mid", sum));
  return ln2(post)(last_sum(middle + mapped(middle)));
}

}  // namespace abrupt::ops
