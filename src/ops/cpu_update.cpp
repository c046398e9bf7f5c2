#include "ops/back_end.hpp"
#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/newton_schulz.hpp"
#include "ops/cpu/thread_group.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/whitening.hpp"

// The update rules' operations as tuned CPU code.

namespace abrupt::ops {
namespace {

bool is_for_cpu_kernels(const at::Tensor& values, Kernels kernels) {
  return kernels != Kernels::reference && is_cpu_fp32(values) && values.numel() > 0 && needs_no_gradient(values);
}

bool supports_matrices(const MatricesCall& call) {
  const auto& [values, kernels] = call;
  return is_for_cpu_kernels(values, kernels);
}

at::Tensor tuned_unit_rms(const MatricesCall& call) {
  const at::Tensor input = call.values.contiguous();
  at::Tensor output = pooled_tensor(input.sizes());
  const cpu::Matrix from = as_rows(input), to = as_rows(output);
  cpu::ThreadGroup::for_entries(input.numel()).split(from.rows, 1, [&](int64_t first, int64_t count) {
    cpu::kernels().to_unit_rms(from.row_range(first, count), to.row_range(first, count));
  });
  return output;
}

at::Tensor tuned_transposed(const MatricesCall& call) {
  const at::Tensor input = call.values.contiguous();
  at::Tensor output = pooled_tensor(input.mT().sizes());
  const cpu::Matrix from = as_rows(input), to = as_rows(output);
  const int64_t rows = to.columns, columns = from.columns;
  cpu::each_item(from.rows / rows, 64 * input.numel(), [&](int64_t index, cpu::ThreadGroup threads) {
    threads.split(rows, cpu::cache_line, [&](int64_t first, int64_t count) {
      cpu::kernels().copy_transposed(from.row_range(index * rows + first, count),
                                     to.row_range(index * columns, columns).column_range(first, count));
    });
  });
  return output;
}

bool supports_balance(const BalanceCall& call) {
  const auto& [matrices, iterations, kernels] = call;
  return is_for_cpu_kernels(matrices, kernels);
}

at::Tensor tuned_balance(const BalanceCall& call) {
  at::Tensor result = rows_to_unit_rms(call.matrices, call.kernels);
  const cpu::Matrix all = as_rows(result);
  const int64_t rows = result.size(-2);
  cpu::each_item(all.rows / rows, 64 * call.iterations * result.numel(), [&](int64_t index, cpu::ThreadGroup threads) {
    const cpu::Matrix matrix = all.row_range(index * rows, rows);
    const cpu::Buffer factors = cpu::allocate(matrix.columns);
    for (int64_t i = 0; i < call.iterations; ++i) {
      threads.split(i > 0 ? rows : 0, 1, [&](int64_t first, int64_t count) {
        cpu::kernels().to_unit_rms(matrix.row_range(first, count), matrix.row_range(first, count));
      });
      threads.split(matrix.columns, cpu::cache_line, [&](int64_t first, int64_t count) {
        cpu::kernels().columns_to_unit_rms(matrix.column_range(first, count), factors.get() + first);
      });
    }
  });
  return result;
}

bool supports_whiten(const WhitenCall& call) {
  const auto& [matrices, options, kernels] = call;
  [[maybe_unused]] const auto& [iterations, beta, sequential, method, precision] = options;
  return is_for_cpu_kernels(matrices, kernels) && cpu::has_kernels_for(product_precision(options));
}

at::Tensor tuned_whiten(const WhitenCall& call) {
  const Whitening& options = call.options;
  at::Tensor result = matrices_to_unit_rms(call.matrices, call.kernels);
  const cpu::Matrix all = as_rows(result);
  const int64_t rows = result.size(-2);
  cpu::each_item(all.rows / rows, 2 * options.iterations * rows * result.numel(),
                 [&](int64_t index, cpu::ThreadGroup threads) {
                   cpu::newton_schulz(threads, all.row_range(index * rows, rows), options);
                 });
  return result;
}

bool supports_adam(const AdamCall& call) {
  const auto& [parameters, step, kernels] = call;
  [[maybe_unused]] const auto& [learning_rate, beta1, beta2, epsilon, count] = step;
  return kernels != Kernels::reference && parameters.front().weight.is_cpu() && is_dense_fp32(parameters.front());
}

void tuned_adam(const AdamCall& call) {
  const AdamRates rates = rates_of(call.step);
  for (const AdamTensors& tensors : call.parameters) {
    const AdamArrays arrays = arrays_to_update(tensors);
    cpu::ThreadGroup::for_entries(arrays.size).split(arrays.size, cpu::cache_line, [&](int64_t first, int64_t count) {
      cpu::kernels().adam(rates, count, arrays.weight + first, arrays.gradient + first, arrays.mean + first,
                          arrays.mean_square + first);
    });
  }
}

}  // namespace

BackEnd cpu_update_back_end() {
  return {.rows_to_unit_rms = {supports_matrices, tuned_unit_rms},
          .transposed = {supports_matrices, tuned_transposed},
          .balance = {supports_balance, tuned_balance},
          .whiten = {supports_whiten, tuned_whiten},
          .adam = {supports_adam, tuned_adam}};
}

}  // namespace abrupt::ops
