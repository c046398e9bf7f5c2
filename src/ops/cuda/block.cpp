#include "ops/cuda/block.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <c10/core/DeviceGuard.h>

#include "ops/cuda/linear.hpp"

namespace abrupt::ops::cuda {
namespace {

/// From queries, keys and values side by side to what `attend` takes: rotated, and as many heads of each.
at::Tensor for_attention(const at::Tensor& joined, const BlockForm& form) {
  const int64_t key_heads = form.key_heads.value_or(form.heads);
  at::Tensor heads = joined.unflatten(-1, {form.heads + 2 * key_heads, -1});
  if (form.position_encoding == PositionEncoding::rotary) {
    const at::Tensor turns = rotary_turns(heads.size(1), heads.size(3), form, heads.device());
    heads = rotate_first(heads, form.heads + key_heads, turns);
  }
  if (key_heads != form.heads) {
    const auto parts = heads.split_with_sizes({form.heads, key_heads, key_heads}, 2);
    heads = at::cat({parts[0], for_each_query_head(parts[1], form), for_each_query_head(parts[2], form)}, 2);
  }
  return heads.flatten(2);
}

/// A linear map whose bias is added by the operation after it.
Affine without_bias(const Affine& map) { return {map.weight, {}}; }

}  // namespace

at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, Precision precision) {
  const c10::DeviceGuard on_device(input.device());
  const at::ScalarType type = precision == Precision::bf16 ? at::kBFloat16 : input.scalar_type();
  const bool pre_norm = form.norm_place == NormPlace::pre;

  JoinedLinear query_key_value = {{weights.query, weights.key, weights.value}};
  JoinedLinear attention_output = {{without_bias(weights.attention_output)}};
  JoinedLinear mlp_input = {{without_bias(weights.mlp_input)}};
  JoinedLinear mlp_output = {{pre_norm ? weights.mlp_output : without_bias(weights.mlp_output)}};
  at::Tensor mlp_bias = weights.mlp_input.bias;
  if (form.gated_mlp) {
    mlp_input.parts.insert(mlp_input.parts.begin(), without_bias(weights.mlp_gate));
    if (mlp_bias.defined()) mlp_bias = at::cat({weights.mlp_gate.bias, mlp_bias});
  }
  join({&query_key_value, &attention_output, &mlp_input, &mlp_output}, type);

  const Joined first =
      pre_norm ? add_and_normalize(input, {}, weights.attention_norm, form, type) : Joined{input, input};
  const at::Tensor mixed = attend(for_attention(query_key_value(first.operand), form), form);
  const Joined middle = add_and_normalize(first.stream, {attention_output(mixed), weights.attention_output.bias},
                                          pre_norm ? weights.mlp_norm : weights.attention_norm, form, type);
  const at::Tensor hidden = add_and_activate(mlp_input(middle.operand), mlp_bias, form.activation, form.gated_mlp);
  if (pre_norm) return middle.stream + mlp_output(hidden);
  return add_and_normalize(middle.stream, {mlp_output(hidden), weights.mlp_output.bias}, weights.mlp_norm, form, {})
      .stream;
}

}  // namespace abrupt::ops::cuda
