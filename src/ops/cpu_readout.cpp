#include <ATen/TensorOperators.h>

#include <cmath>

#include "ops/back_end.hpp"
#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/rounding.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/custom_backward.hpp"
#include "ops/readout.hpp"

namespace abrupt::ops {
namespace {

/// left × right + bias, as a tensor of these sizes.
at::Tensor tuned_product(Precision precision, const cpu::Matrix& left, const cpu::Matrix& right, at::IntArrayRef sizes,
                         const float* bias = nullptr) {
  const auto threads = cpu::ThreadGroup::for_work(left.rows * left.columns * right.columns);
  const cpu::Buffer left_pairs = cpu::allocate(cpu::rounded_size(precision, left.rows, left.columns)),
                    right_pairs = cpu::allocate(cpu::rounded_size(precision, right.rows, right.columns));
  at::Tensor output = pooled_tensor(sizes);
  cpu::multiply_rounded(threads, as_rows(output), cpu::rounded_left(threads, precision, left, left_pairs.get()),
                        cpu::rounded_right(threads, precision, right, right_pairs.get()), bias);
  return output;
}

struct TunedReadout : torch::autograd::Function<TunedReadout> {
  /// `operands` are the states, the weight, and the bias if there is one.
  static at::Tensor forward(AutogradContext* context, at::TensorList operands, Precision precision) {
    context->save_for_backward(operands.vec());
    remember(context->saved_data, precision);
    const cpu::Matrix states = as_rows(operands[0]), weight = as_rows(operands[1]);
    std::vector<int64_t> shape = operands[0].sizes().vec();
    shape.back() = weight.rows;
    return tuned_product(precision, states, weight.transposed(), shape,
                         operands.size() > 2 ? floats(operands[2]) : nullptr);
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    const variable_list operands = context->get_saved_variables();
    const at::Tensor gradient = output_gradients.front().contiguous();
    const cpu::Matrix states = as_rows(operands[0]), weight = as_rows(operands[1]), rows = as_rows(gradient);
    const auto precision = recall<Precision>(context->saved_data);
    variable_list gradients(operands.size() + 1);   // the last is for the precision
    const bool plain = at::GradMode::is_enabled();  // so that there is a second derivative
    if (context->needs_input_grad(0))
      gradients[0] = plain ? gradient.matmul(operands[1]) : tuned_product(precision, rows, weight, operands[0].sizes());
    if (context->needs_input_grad(1)) {
      gradients[1] = plain ? gradient.flatten(0, -2).t().mm(operands[0].flatten(0, -2))
                           : tuned_product(precision, rows.transposed(), states, operands[1].sizes());
    }
    if (operands.size() > 2 && context->needs_input_grad(2)) gradients[2] = gradient.view({-1, weight.rows}).sum(0);
    return gradients;
  }
};

/// Calls `body(row)` for each row of `logits`, on several threads.
void each_row(const cpu::Matrix& logits, c10::function_ref<void(int64_t)> body) {
  cpu::ThreadGroup::for_entries(logits.rows * logits.columns).split(logits.rows, 1, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) body(row);
  });
}

/// Reads the logits once each way and keeps two numbers a row, where the definition makes three more tensors as large.
struct TunedCrossEntropy : torch::autograd::Function<TunedCrossEntropy> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& logits, const at::Tensor& targets) {
    const cpu::Matrix rows = as_rows(logits);
    at::Tensor losses = logits.new_empty(targets.sizes());
    const at::Tensor kept = logits.new_empty({rows.rows, 2});
    auto* sums = reinterpret_cast<cpu::SumOfExponentials*>(floats(kept));
    each_row(rows, [&, loss = floats(losses), target = targets.const_data_ptr<int64_t>()](int64_t row) {
      sums[row] = cpu::kernels().sum_exponentials(rows.columns, rows.row(row));
      loss[row] = (sums[row].top - rows.row(row)[target[row]]) + std::log(sums[row].sum);
    });
    context->save_for_backward({logits, targets, kept});
    return losses;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const variable_list saved = context->get_saved_variables();
    const at::Tensor shares = output_gradients.front().contiguous(), gradient = pooled_tensor(saved[0].sizes());
    const cpu::Matrix logits = as_rows(saved[0]), rows = as_rows(gradient);
    const auto* sums = reinterpret_cast<const cpu::SumOfExponentials*>(floats(saved[2]));
    each_row(rows, [&, share = floats(shares), target = saved[1].const_data_ptr<int64_t>()](int64_t row) {
      cpu::kernels().exponentiate(rows.columns, logits.row(row), sums[row].top, share[row] / sums[row].sum,
                                  rows.row(row));
      rows.row(row)[target[row]] -= share[row];
    });
    return {gradient, {}};
  }
};

// The kernels trust sizes, types and targets. Anything else goes to the definition.

bool supports_read_out(const ReadOutCall& call) {
  const auto& [states, weights, compute] = call;
  const auto& [weight, bias] = weights;
  if (compute.kernels != Kernels::tuned || !cpu::has_kernels_for(compute.precision)) return false;
  return is_cpu_fp32(states) && is_cpu_fp32(weight) && states.numel() > 0 && weight.dim() == 2 &&
         weight.size(0) >= many_classes && weight.size(1) == states.size(-1) &&
         (!bias.defined() || (is_cpu_fp32(bias) && bias.sizes() == weight.sizes().slice(0, 1)));
}

bool supports_cross_entropy(const CrossEntropyCall& call) {
  const auto& [logits, targets, kernels] = call;
  return kernels == Kernels::tuned && is_cpu_fp32(logits) && logits.numel() > 0 && logits.size(-1) >= many_classes &&
         targets.is_cpu() && targets.scalar_type() == at::kLong &&
         targets.sizes() == logits.sizes().slice(0, logits.dim() - 1) && targets.min().item<int64_t>() >= 0 &&
         targets.max().item<int64_t>() < logits.size(-1);
}

at::Tensor tuned_read_out(const ReadOutCall& call) {
  variable_list operands = {call.states.contiguous(), call.weights.weight.contiguous()};
  if (call.weights.bias.defined()) operands.push_back(call.weights.bias.contiguous());
  return TunedReadout::apply(at::TensorList(operands), call.compute.precision);
}

at::Tensor tuned_cross_entropy(const CrossEntropyCall& call) {
  return TunedCrossEntropy::apply(call.logits.contiguous(), call.targets.contiguous());
}

}  // namespace

BackEnd cpu_readout_back_end() {
  return {.read_out = {supports_read_out, tuned_read_out},
          .cross_entropy = {supports_cross_entropy, tuned_cross_entropy}};
}

}  // namespace abrupt::ops
