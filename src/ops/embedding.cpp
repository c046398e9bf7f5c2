#include "ops/embedding.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/embedding_dense_backward.h>
#include <ATen/ops/where.h>

#include "core/deterministic_scope.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops {
namespace {

constexpr int64_t no_fixed_token = -1;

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
    const DeterministicScope repeatable;
    const at::Tensor tokens = context->get_saved_variables().front();
    return {at::embedding_dense_backward(output_gradients.front(), tokens, vocabulary, fixed_token, false), {}, {}};
  }
};

}  // namespace

at::Tensor is_renumbered(const at::Tensor& position_ids) {
  return position_ids != at::arange(position_ids.size(1), position_ids.options());
}

at::Tensor plain_embed(const EmbedCall& call) {
  const EmbeddingWeights& weights = call.weights;
  const auto see = [&](std::string_view hook, const at::Tensor& rows) {
    return call.tap ? call.tap(hook, rows) : rows;
  };
  at::Tensor sum;
  if (call.tokens.defined())
    sum = LookUp::apply(weights.tokens, call.tokens, weights.fixed_token.value_or(no_fixed_token));
  if (call.features.defined()) {
    const at::Tensor mapped = call.features.matmul(weights.features);
    sum = sum.defined() ? sum + mapped : mapped;
  }
  sum = see("hook_embed", sum);
  if (weights.token_type.defined()) sum = sum + weights.token_type;
  if (weights.positions.defined()) {
    at::Tensor rows = weights.positions.narrow(0, 0, sum.size(1)).expand_as(sum);
    // Only renumbered positions are looked up, so that the others' gradient adds up in the same order as without ids.
    if (const at::Tensor& ids = call.position_ids; ids.defined())
      rows = at::where(is_renumbered(ids).unsqueeze(-1), LookUp::apply(weights.positions, ids, no_fixed_token), rows);
    sum = sum + see("hook_pos_embed", rows);
  }
  if (!weights.norm.weight.defined()) return sum;
  return normalize(sum, weights.norm, call.form, call.taps_norm ? call.tap : nullptr, "embed.ln");
}

}  // namespace abrupt::ops
