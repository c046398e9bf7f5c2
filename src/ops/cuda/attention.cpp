#include <ATen/TensorOperators.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/stack.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "core/deterministic_scope.hpp"
#include "ops/cuda/block.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops::cuda {
namespace {

/// LibTorch's fused attention pads a sequence to 128 positions, which wastes most of the work on a shorter one.
constexpr int64_t fewest_libtorch_positions = 32;
/// It also gives each sequence a row of its grid of blocks, which has this many.
constexpr int64_t most_libtorch_sequences = 65535;

/// `joined` is [batch, position, 3, head, head width].
at::Tensor plain_attend(const at::Tensor& joined, const BlockForm& form) {
  const auto parts = joined.permute({2, 0, 3, 1, 4}).unbind();
  const at::Tensor &query = parts[0], &key = parts[1], &value = parts[2];  // [batch, head, position, head width]
  const at::ScalarType type = joined.scalar_type();
  const at::Tensor products = query.matmul(key.mT()).to(c10::promoteTypes(type, at::kFloat));
  const at::Tensor pattern = visible_scores(products / std::sqrt(query.size(-1)), form).softmax(-1);
  return pattern.to(type).matmul(value).transpose(1, 2);
}

/// LibTorch's fused attention, whose backward pass would add with atomics outside a `DeterministicScope`.
struct AttendInLibtorch : torch::autograd::Function<AttendInLibtorch> {
  /// From [batch, position, 3, head, head width] to [batch, position, head, head width].
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, bool causal) {
    const DeterministicScope repeatable;
    const at::AutoGradMode gradients(true);
    variable_list saved = input.detach().unbind(2);  // the query, key and value, and then the result
    for (at::Tensor& part : saved) part = part.detach().requires_grad_();
    const auto by_head = [&](int part) { return saved[part].transpose(1, 2); };
    saved.push_back(
        at::scaled_dot_product_attention(by_head(0), by_head(1), by_head(2), {}, 0, causal).transpose(1, 2));
    context->save_for_backward(saved);
    return saved.back().detach();
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const DeterministicScope repeatable;
    const variable_list saved = context->get_saved_variables();
    const variable_list parts(saved.begin(), saved.end() - 1);
    return {at::stack(torch::autograd::grad({saved.back()}, parts, output_gradients, /*retain_graph=*/true), 2), {}};
  }
};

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
  if constexpr (built) {
    if (compute.kernels == Kernels::fused && has_kernels(compute.device)) {
      const c10::DeviceGuard on_device(compute.device);
      if (attention_fits(heads_of(form, width, positions, compute.precision))) return Attention::kernel;
    }
  }
  const bool is_gpu = !compute.device.is_cpu() || has_kernels(compute.device);
  return is_gpu && positions >= fewest_libtorch_positions ? Attention::libtorch : Attention::definition;
}

at::Tensor attend(const at::Tensor& input, const BlockForm& form, Kernels kernels) {
  const int64_t positions = input.size(1), width = input.size(2) / 3;
  const Precision precision = input.scalar_type() == at::kBFloat16 ? Precision::bf16 : Precision::fp32;
  const Attention choice = choose_attention(form, width, positions, {input.device(), precision, kernels});
  if constexpr (built) {
    if (choice == Attention::kernel && has_packs(input)) {
      return Attend::apply(packed(input), heads_of(form, width, positions, precision, input.size(0)));
    }
  }
  const at::Tensor joined = input.unflatten(-1, {3, form.heads, -1});
  if (choice != Attention::libtorch || input.size(0) > most_libtorch_sequences)
    return plain_attend(joined, form).flatten(2);
  return AttendInLibtorch::apply(joined, form.causal).flatten(2);
}

}  // namespace abrupt::ops::cuda
