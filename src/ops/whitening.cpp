#include "ops/whitening.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/DeviceGuard.h>

#include <cmath>
#include <limits>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/newton_schulz.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/cuda/tensors.hpp"

namespace abrupt::ops {
namespace {

bool is_tuned(const at::Tensor& values, Kernels kernels) {
  return kernels != Kernels::reference && values.numel() > 0 && !(values.requires_grad() && at::GradMode::is_enabled());
}

at::Tensor plain_rows_to_unit_rms(const at::Tensor& values) {
  constexpr double tiny = std::numeric_limits<float>::min();
  const at::Tensor bounded = values / values.abs().amax(-1, true).clamp_min(tiny);  // so that squares stay in range
  return bounded / bounded.square().mean(-1, true).sqrt().clamp_min(tiny);
}

/// From X = G / ‖G‖, Y = X Xᵀ and Z = I, repeats T = β (3I − Z Y), Y ← Y T, Z ← T Z, and gives Z X.
///
/// This carries Z X and the like factor of Y in place of Z and Y. The arithmetic is the same, but rounding gives the
/// Y of a rank-deficient gradient negative eigenvalues, which the iteration would blow up.
at::Tensor plain_whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels) {
  const int64_t rows = matrices.size(-2), columns = matrices.size(-1);
  at::Tensor of_z = matrices_to_unit_rms(matrices, kernels).reshape({-1, rows, columns}) / std::sqrt(rows * columns);
  at::Tensor of_y = of_z;
  const auto times_t = [&](const at::Tensor& factor) {
    return factor.baddbmm(of_z.bmm(of_y.mT()), factor, 3 * options.beta, -options.beta);
  };
  for (int64_t i = 0; i < options.iterations; ++i) {
    of_y = times_t(of_y);
    of_z = options.sequential ? times_t(of_z) : of_y;
  }
  return of_z.view(matrices.sizes());
}

}  // namespace

at::Tensor rows_to_unit_rms(const at::Tensor& values, Kernels kernels) {
  if constexpr (cuda::built) {
    constexpr int64_t longest = 1 << 17;  // the kernel gives a row to one multiprocessor
    if (kernels == Kernels::fused && is_tuned(values, kernels) && cuda::is_gpu_fp32(values) &&
        values.size(-1) <= longest) {
      const c10::DeviceGuard on_device(values.device());
      const cuda::Rows rows = cuda::rows_of(values, at::kFloat);
      at::Tensor output = values.new_empty(values.sizes());
      cuda::to_unit_rms(rows.count, rows.width, floats(values.contiguous()), floats(output));
      return output;
    }
  }
  if (!is_tuned(values, kernels) || !is_cpu_fp32(values)) return plain_rows_to_unit_rms(values);
  const at::Tensor input = values.contiguous();
  at::Tensor output = pooled_tensor(input.sizes());
  const cpu::Matrix from = as_rows(input), to = as_rows(output);
  cpu::ThreadGroup::for_entries(input.numel()).split(from.rows, 1, [&](int64_t first, int64_t count) {
    cpu::kernels().to_unit_rms(from.row_range(first, count), to.row_range(first, count));
  });
  return output;
}

at::Tensor matrices_to_unit_rms(const at::Tensor& matrices, Kernels kernels) {
  return rows_to_unit_rms(matrices.flatten(-2), kernels).view(matrices.sizes());
}

at::Tensor whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels) {
  if (!is_tuned(matrices, kernels) || !is_cpu_fp32(matrices)) return plain_whiten(matrices, options, kernels);
  at::Tensor result = matrices_to_unit_rms(matrices, kernels);
  const cpu::Matrix all = as_rows(result);
  const int64_t rows = result.size(-2);
  cpu::each_item(all.rows / rows, 2 * options.iterations * rows * result.numel(),
                 [&](int64_t index, cpu::ThreadGroup threads) {
                   cpu::newton_schulz(threads, all.row_range(index * rows, rows), options);
                 });
  return result;
}

}  // namespace abrupt::ops
