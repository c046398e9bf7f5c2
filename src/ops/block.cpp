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

at::Tensor attention(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, Precision precision,
                     const at::Tensor& mask, const Tap& tap, const LinearMap& map) {
  const auto by_head = [&](std::string_view hook, const at::Tensor& mapped, int64_t heads) {
    return tap(hook, mapped.unflatten(-1, {heads, -1}));
  };
  auto query = by_head("attn.hook_q", map("attn.query", input, weights.query), form.heads);
  auto key = by_head("attn.hook_k", map("attn.key", input, weights.key), form.key_heads.value_or(form.heads));
  auto value = by_head("attn.hook_v", map("attn.value", input, weights.value), form.key_heads.value_or(form.heads));
  query = normalize_heads(query, weights.query_norm, form);
  key = normalize_heads(key, weights.key_norm, form);
  if (form.position_encoding == PositionEncoding::rotary) {
    const auto turns = rotary_turns(query.size(1), query.size(3), form, query.device());
    query = tap("attn.hook_rot_q", rotate(query, turns));
    key = tap("attn.hook_rot_k", rotate(key, turns));
  }
  query = query.transpose(1, 2);  // [batch, head, position, head width]
  key = for_each_query_head(key, form).transpose(1, 2);
  value = for_each_query_head(value, form).transpose(1, 2);

  auto scores = product(query, key.mT(), precision) / std::sqrt(query.size(-1));
  scores = mask.defined() ? scores.masked_fill(~mask, -std::numeric_limits<double>::infinity())
                          : visible_scores(scores, form);
  const auto pattern = tap("attn.hook_pattern", tap("attn.hook_attn_scores", scores).softmax(-1));
  const auto mixed = tap("attn.hook_z", product(pattern, value, precision).transpose(1, 2));
  return map("attn.output", mixed.flatten(2), weights.attention_output);
}

at::Tensor mlp(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, const Tap& tap,
               const LinearMap& map) {
  const auto mapped = [&] { return map("mlp.input", input, weights.mlp_input); };
  const auto pre = tap("mlp.hook_pre", form.gated_mlp ? map("mlp.gate", input, weights.mlp_gate) : mapped());
  auto post = activate(pre, form.activation);
  if (form.gated_mlp) post = post * tap("mlp.hook_pre_linear", mapped());
  return map("mlp.output", tap("mlp.hook_post", post), weights.mlp_output);
}

}  // namespace

at::Tensor product(const at::Tensor& left, const at::Tensor& right, Precision precision) {
  if (precision == Precision::fp32) return left.matmul(right);
  return left.to(at::kBFloat16).matmul(right.to(at::kBFloat16)).to(left.scalar_type());
}

at::Tensor linear(const at::Tensor& input, const Affine& weights, Precision precision) {
  if (precision == Precision::fp32) return at::linear(input, weights.weight, weights.bias);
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

at::Tensor plain_block(const BlockCall& call) {
  return block_with_maps(call, [&](const char*, const at::Tensor& input, const Affine& weights) {
    return linear(input, weights, call.compute.precision);
  });
}

at::Tensor block_with_maps(const BlockCall& call, const LinearMap& map) {
  const at::Tensor& input = call.input;
  const Tap see = call.tap ? call.tap : [](std::string_view, const at::Tensor& activation) { return activation; };
  const Tap see_norms = call.taps_norms ? call.tap : nullptr;
  const auto ln1 = [&](const at::Tensor& x) {
    return normalize(x, call.weights.attention_norm, call.form, see_norms, "ln1");
  };
  const auto ln2 = [&](const at::Tensor& x) {
    return normalize(x, call.weights.mlp_norm, call.form, see_norms, "ln2");
  };
  const NormPlace place = call.form.norm_place;
  const auto attended = [&](const at::Tensor& x) {
    const auto output = attention(place == NormPlace::pre ? ln1(x) : x, call.weights, call.form, call.compute.precision,
                                  call.mask, see, map);
    return see("hook_attn_out", place == NormPlace::branch_output ? ln1(output) : output);
  };
  const auto mapped = [&](const at::Tensor& x) {
    const auto output = mlp(place == NormPlace::pre ? ln2(x) : x, call.weights, call.form, see, map);
    return see("hook_mlp_out", place == NormPlace::branch_output ? ln2(output) : output);
  };
  const auto sum = input + attended(input);
  if (call.form.parallel_branches) return sum + mapped(input);
  const auto middle = see("hook_resid_mid", sum);
  if (place != NormPlace::post) return middle + mapped(middle);
  const auto normalized = ln1(middle);
  return ln2(see("hook_resid_post", normalized + mapped(normalized)));
}

}  // namespace abrupt::ops
