#include "ops/cuda/fused.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>

namespace abrupt::ops::cuda {
namespace {

/// A linear map in the type of its input.
at::Tensor map(const at::Tensor& input, const Affine& weights) {
  const at::ScalarType type = input.scalar_type();
  return at::linear(input, weights.weight.to(type), weights.bias.defined() ? weights.bias.to(type) : at::Tensor());
}

at::Tensor attention(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form) {
  const auto joined = [&](at::Tensor Affine::* part) {
    return (weights.query.*part).defined() ? at::cat({weights.query.*part, weights.key.*part, weights.value.*part})
                                           : at::Tensor();
  };
  const auto parts = map(input, {joined(&Affine::weight), joined(&Affine::bias)})
                         .unflatten(-1, {3, form.heads, -1})
                         .permute({2, 0, 3, 1, 4})
                         .unbind();  // each [batch, head, position, head width]
  const auto mixed = at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, form.causal);
  return map(mixed.transpose(1, 2).flatten(2), weights.attention_output);
}

}  // namespace

at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, Precision precision) {
  const at::ScalarType type = precision == Precision::bf16 ? at::kBFloat16 : input.scalar_type();
  const auto residual = [&](const at::Tensor& state, const Affine& norm, const auto& branch) {
    if (form.norm_place == NormPlace::pre) return state + branch(normalize(state, norm, form).to(type));
    return normalize(state + branch(state.to(type)), norm, form);
  };
  const auto middle =
      residual(input, weights.attention_norm, [&](const at::Tensor& state) { return attention(state, weights, form); });
  return residual(middle, weights.mlp_norm, [&](const at::Tensor& state) {
    return map(activate(map(state, weights.mlp_input), form.activation), weights.mlp_output);
  });
}

void adam_update(at::TensorList weights, at::TensorList gradients, at::TensorList means, at::TensorList mean_squares,
                 const AdamStep& step) {
  if (weights.empty()) return;
  const std::vector counts(weights.size(), at::full({}, step.count, weights.front().options()));
  at::_fused_adam_(weights, gradients, means, mean_squares, {}, counts, step.learning_rate, step.beta1, step.beta2,
                   /*weight_decay=*/0, step.epsilon, /*amsgrad=*/false, /*maximize=*/false);
}

}  // namespace abrupt::ops::cuda
