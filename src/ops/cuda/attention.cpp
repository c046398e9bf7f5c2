#include <ATen/TensorOperators.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/DeviceGuard.h>

#include <cmath>

#include "ops/cuda/block.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops::cuda {
namespace {

constexpr int longest_kept_pattern = 128;

/// `joined` is [batch, position, 3, head, head width].
at::Tensor plain_attend(const at::Tensor& joined, const BlockForm& form, bool fused) {
  const auto parts = joined.permute({2, 0, 3, 1, 4}).unbind();
  const at::Tensor &query = parts[0], &key = parts[1], &value = parts[2];  // [batch, head, position, head width]
  if (fused) return at::scaled_dot_product_attention(query, key, value, {}, 0, form.causal).transpose(1, 2).flatten(2);
  const at::ScalarType type = joined.scalar_type();
  const at::Tensor products = query.matmul(key.mT()).to(c10::promoteTypes(type, at::kFloat));
  const at::Tensor pattern = visible_scores(products / std::sqrt(query.size(-1)), form).softmax(-1);
  return pattern.to(type).matmul(value).transpose(1, 2).flatten(2);
}

struct Attend : torch::autograd::Function<Attend> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const Heads& heads) {
    context->save_for_backward({input});
    remember(context->saved_data, heads);
    at::Tensor output = input.new_empty({input.size(0), input.size(1), input.size(2) / 3});
    attention_forward(heads, address(input), address(output));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const at::Tensor input = context->get_saved_variables().front(), gradient = packed(output_gradients.front());
    const at::Tensor input_gradient = input.new_empty(input.sizes());
    attention_backward(recall<Heads>(context->saved_data), address(input), address(gradient), address(input_gradient));
    return {input_gradient, {}};
  }
};

Heads heads_of(const BlockForm& form, int64_t width, int64_t positions, Precision precision, int64_t sequences = 1) {
  return {.sequences = sequences,
          .positions = static_cast<int>(positions),
          .count = static_cast<int>(form.heads),
          .width = static_cast<int>(width / form.heads),
          .causal = form.causal,
          .bf16 = precision == Precision::bf16};
}

}  // namespace

Attention choose_attention(const BlockForm& form, int64_t width, int64_t positions, const Compute& compute) {
  const Heads heads = heads_of(form, width, positions, compute.precision);
  if constexpr (built) {
    const c10::DeviceGuard on_device(compute.device);
    if (has_kernels(compute.device) && attention_fits(heads)) return Attention::kernel;
  }
  return heads.positions <= longest_kept_pattern ? Attention::definition : Attention::libtorch;
}

at::Tensor attend(const at::Tensor& input, const BlockForm& form) {
  const at::Tensor joined = input.unflatten(-1, {3, form.heads, -1});
  const int64_t positions = input.size(1), width = input.size(2) / 3;
  const Precision precision = input.scalar_type() == at::kBFloat16 ? Precision::bf16 : Precision::fp32;
  const Attention choice = choose_attention(form, width, positions, {input.device(), precision});
  if constexpr (built) {
    if (choice == Attention::kernel && has_packs(input)) {
      return Attend::apply(packed(input), heads_of(form, width, positions, precision, input.size(0)));
    }
  }
  return plain_attend(joined, form, choice == Attention::libtorch);
}

}  // namespace abrupt::ops::cuda
