#include "ops/cuda/block.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <c10/core/DeviceGuard.h>

#include "ops/cuda/linear.hpp"
#include "ops/cuda/tensors.hpp"

namespace abrupt::ops::cuda {
namespace {

/// From queries, keys and values side by side to what `attend` takes: rotated, and as many heads of each.
at::Tensor for_attention(const at::Tensor& joined, const BlockForm& form, Kernels kernels) {
  const int64_t key_heads = form.key_heads.value_or(form.heads);
  at::Tensor heads = joined.unflatten(-1, {form.heads + 2 * key_heads, -1});
  if (form.position_encoding == PositionEncoding::rotary) {
    const at::Tensor turns = rotary_turns(heads.size(1), heads.size(3), form, heads.device());
    heads = rotate_first(heads, form.heads + key_heads, turns, kernels);
  }
  if (key_heads != form.heads) {
    const auto parts = heads.split_with_sizes({form.heads, key_heads, key_heads}, 2);
    heads = at::cat({parts[0], for_each_query_head(parts[1], form), for_each_query_head(parts[2], form)}, 2);
  }
  return heads.flatten(2);
}

/// Takes the biases out of a map, side by side, for the operation after it to add.
at::Tensor take_biases(JoinedLinear& map) {
  std::vector<at::Tensor> biases;
  biases.reserve(map.parts.size());
  for (Affine& part : map.parts) biases.push_back(std::exchange(part.bias, {}));
  return biases.size() == 1 || !biases.front().defined() ? biases.front() : at::cat(biases);
}

}  // namespace

at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, const Compute& compute) {
  const c10::DeviceGuard on_device(input.device());
  const at::ScalarType type = compute.precision == Precision::bf16 ? at::kBFloat16 : input.scalar_type();
  const Kernels kernels = compute.kernels;
  const bool pre_norm = form.norm_place == NormPlace::pre;

  JoinedLinear query_key_value = {{weights.query, weights.key, weights.value}};
  JoinedLinear attention_output = {{weights.attention_output}};
  JoinedLinear mlp_input = {{weights.mlp_input}}, mlp_output = {{weights.mlp_output}};
  if (form.gated_mlp) mlp_input.parts = {weights.mlp_gate, weights.mlp_input};
  // A kernel of ours adds a bias and sums its gradient in passing. LibTorch does best to add it in the product.
  at::Tensor attention_bias, hidden_bias, mlp_bias;
  if (kernels == Kernels::fused && has_kernels(input.device())) {
    attention_bias = take_biases(attention_output);
    hidden_bias = take_biases(mlp_input);
    if (!pre_norm) mlp_bias = take_biases(mlp_output);
  }
  join({&query_key_value, &attention_output, &mlp_input, &mlp_output}, type);

  const Joined first =
      pre_norm ? add_and_normalize(input, {}, weights.attention_norm, form, type, kernels) : Joined{input, input};
  const at::Tensor mixed = attend(for_attention(query_key_value(first.operand), form, kernels), form, kernels);
  const Joined middle = add_and_normalize(first.stream, {attention_output(mixed), attention_bias},
                                          pre_norm ? weights.mlp_norm : weights.attention_norm, form, type, kernels);
  const at::Tensor hidden =
      add_and_activate(mlp_input(middle.operand), hidden_bias, form.activation, form.gated_mlp, kernels);
  if (pre_norm) return middle.stream + mlp_output(hidden);
  return add_and_normalize(middle.stream, {mlp_output(hidden), mlp_bias}, weights.mlp_norm, form, {}, kernels).stream;
}

}  // namespace abrupt::ops::cuda
