#include "ops/embedding.hpp"

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/embedding_dense_backward.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>

#include "ops/cpu/embedding.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops {
namespace {

/// `at::embedding`, with a gradient that repeats bit for bit: for a small vocabulary CUDA would add it up with atomics.
struct LookUp : torch::autograd::Function<LookUp> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& table, const at::Tensor& tokens,
                            int64_t fixed_token) {
    context->save_for_backward({tokens});
    remember(context->saved_data, std::array{table.size(0), fixed_token});
    return at::embedding(table, tokens);
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    const auto [vocabulary, fixed_token] = recall<std::array<int64_t, 2>>(context->saved_data);
    at::Context& settings = at::globalContext();
    const bool was_on = settings.deterministicAlgorithms(), only_warned = settings.deterministicAlgorithmsWarnOnly();
    settings.setDeterministicAlgorithms(true, only_warned);
    const auto put_back = c10::make_scope_exit([&] { settings.setDeterministicAlgorithms(was_on, only_warned); });
    const at::Tensor tokens = context->get_saved_variables().front();
    return {at::embedding_dense_backward(output_gradients.front(), tokens, vocabulary, fixed_token, false), {}, {}};
  }
};

at::Tensor plain_embed(const at::Tensor& tokens, const EmbeddingWeights& weights, const BlockForm& form,
                       const Tap& tap) {
  const auto see = [&](std::string_view hook, const at::Tensor& rows) { return tap ? tap(hook, rows) : rows; };
  auto sum = see("hook_embed", LookUp::apply(weights.tokens, tokens, weights.fixed_token.value_or(-1)));
  if (weights.token_type.defined()) sum = sum + weights.token_type;
  if (weights.positions.defined()) {
    sum = sum + see("hook_pos_embed", weights.positions.narrow(0, 0, tokens.size(1)).expand_as(sum));
  }
  return weights.norm.weight.defined() ? normalize(sum, weights.norm, form) : sum;
}

/// All that is added to the tokens' rows, as the one table of positions that the kernels know.
at::Tensor added_rows(const EmbeddingWeights& weights, int64_t positions) {
  const at::Tensor rows =
      weights.positions.defined() ? weights.positions : at::zeros({positions, weights.tokens.size(-1)});
  return weights.token_type.defined() ? rows + weights.token_type : rows;
}

/// `tensors` are the two tables, then the norm's weight and bias as far as there are any.
cpu::EmbeddingData embedding_data(at::TensorList tensors) {
  const auto optional = [&](size_t index) { return index < tensors.size() ? floats(tensors[index]) : nullptr; };
  return {as_rows(tensors[0]), as_rows(tensors[1]), optional(2), optional(3)};
}

/// The kernels trust sizes, types and tokens. Anything else goes to the definition.
bool fits_kernels(const at::Tensor& tokens, const variable_list& tensors, const BlockForm& form) {
  if (tokens.scalar_type() != at::kLong || tokens.dim() != 2 || tokens.numel() == 0) return false;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const at::Tensor& tensor = tensors[index];
    if (!is_cpu_fp32(tensor) || !tensor.is_contiguous() || tensor.numel() == 0 || tensor.dim() != (index < 2 ? 2 : 1) ||
        tensor.size(-1) != tensors[0].size(1)) {
      return false;
    }
  }
  return tokens.size(1) <= tensors[1].size(0) && (tensors.size() < 4 || form.norm == NormKind::layer_norm) &&
         tokens.min().item<int64_t>() >= 0 && tokens.max().item<int64_t>() < tensors[0].size(0);
}

struct TunedEmbedding : torch::autograd::Function<TunedEmbedding> {
  /// `operands` are the weights, as `embedding_data` takes them, and then the tokens.
  static at::Tensor forward(AutogradContext* context, at::TensorList operands, cpu::Embedding call) {
    context->save_for_backward(operands.vec());
    remember(context->saved_data, call);
    const at::TensorList weights = operands.slice(0, operands.size() - 1);
    at::Tensor output = pooled_tensor({call.sequences, call.positions, weights[0].size(1)});
    cpu::embed(call, operands.back().const_data_ptr<int64_t>(), embedding_data(weights), as_rows(output));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    variable_list weights = context->get_saved_variables(), gradients;
    const at::Tensor tokens = weights.back(), gradient = output_gradients.front().contiguous();
    weights.pop_back();
    for (const at::Tensor& weight : weights) gradients.push_back(pooled_tensor(weight.sizes()));
    cpu::embed_backward(recall<cpu::Embedding>(context->saved_data), tokens.const_data_ptr<int64_t>(),
                        embedding_data(weights), as_rows(gradient), embedding_data(gradients));
    gradients.resize(gradients.size() + 2);  // for the tokens and the call
    return gradients;
  }
};

}  // namespace

at::Tensor embed(const at::Tensor& tokens, const EmbeddingWeights& weights, const BlockForm& form, Kernels kernels,
                 const Tap& tap) {
  if (kernels == Kernels::reference || tap || !tokens.is_cpu()) return plain_embed(tokens, weights, form, tap);
  variable_list operands = {weights.tokens, added_rows(weights, tokens.size(-1))};
  if (weights.norm.weight.defined()) operands.push_back(weights.norm.weight);
  if (weights.norm.weight.defined() && weights.norm.bias.defined()) operands.push_back(weights.norm.bias);
  if (!fits_kernels(tokens, operands, form)) return plain_embed(tokens, weights, form, tap);
  operands.push_back(tokens.contiguous());
  const cpu::Embedding call = {form, tokens.size(0), tokens.size(1), weights.fixed_token.value_or(-1)};
  return TunedEmbedding::apply(at::TensorList(operands), call);
}

}  // namespace abrupt::ops
