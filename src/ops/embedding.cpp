#include <ATen/ops/embedding.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <span>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/team.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/tuned.hpp"

namespace abrupt::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// LibTorch's backward pass dispatches an operation for every token.
struct TunedEmbedding : torch::autograd::Function<TunedEmbedding> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& table, const at::Tensor& tokens,
                            int64_t fixed_token) {
    context->save_for_backward({tokens});
    context->saved_data["table_sizes"] = table.sizes();
    context->saved_data["fixed_token"] = fixed_token;
    return at::embedding(table, tokens);
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const at::Tensor tokens = context->get_saved_variables().front().contiguous();
    const at::Tensor gradient = output_gradients.front().contiguous();
    const at::Tensor table_gradient = pooled_tensor(context->saved_data["table_sizes"].toIntVector());
    const int64_t fixed_token = context->saved_data["fixed_token"].toInt();
    const std::span token_at(tokens.const_data_ptr<int64_t>(), tokens.numel());
    const cpu::Matrix rows = as_rows(gradient), sums = as_rows(table_gradient);

    // Each thread owns some of the vocabulary, so every sum is taken in the order of the batch.
    cpu::Team::for_entries(gradient.numel() + table_gradient.numel())
        .split(sums.rows, 1, [&](int64_t first, int64_t count) {
          const cpu::KernelTable& table = cpu::kernels();
          std::fill_n(sums.row(first), count * sums.columns, 0.F);
          for (int64_t row = 0; row < rows.rows; ++row) {
            const int64_t token = token_at[row];
            if (token < first || token >= first + count || token == fixed_token) continue;
            table.add_rows(rows.row_range(row, 1), sums.row(token));
          }
        });
    return {table_gradient, {}, {}};
  }
};

}  // namespace

at::Tensor embed(const at::Tensor& table, const at::Tensor& tokens, std::optional<int64_t> fixed_token,
                 Kernels kernels) {
  if (kernels == Kernels::reference || !is_cpu_fp32(table) || table.numel() == 0 || tokens.scalar_type() != at::kLong) {
    return at::embedding(table, tokens, fixed_token.value_or(-1));
  }
  return TunedEmbedding::apply(table, tokens, fixed_token.value_or(-1));
}

}  // namespace abrupt::ops
