#include <ATen/TensorOperators.h>
#include <c10/core/DeviceGuard.h>

#include <cmath>
#include <vector>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/thread_group.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/tuned.hpp"

namespace abrupt::ops {
namespace {

double step_size(const AdamStep& step) { return step.learning_rate / (1 - std::pow(step.beta1, step.count)); }
double correction(const AdamStep& step) { return std::sqrt(1 - std::pow(step.beta2, step.count)); }

void plain_update(const AdamTensors& tensors, const AdamStep& step) {
  const auto& [weight, gradient, mean, mean_square] = tensors;
  mean.lerp_(gradient, 1 - step.beta1);
  mean_square.mul_(step.beta2).addcmul_(gradient, gradient, 1 - step.beta2);
  weight.addcdiv_(mean, mean_square.sqrt() / correction(step) + step.epsilon, -step_size(step));
}

bool fits_kernels(const AdamTensors& tensors, c10::Device device) {
  const auto fits = [&](const at::Tensor& tensor) {
    return tensor.device() == device && tensor.scalar_type() == at::kFloat && tensor.is_contiguous() &&
           tensor.numel() > 0 && tensor.sizes() == tensors.weight.sizes();
  };
  return fits(tensors.weight) && fits(tensors.gradient) && fits(tensors.mean) && fits(tensors.mean_square);
}

void update_on_cpu(const AdamArrays& arrays, const AdamRates& rates) {
  cpu::ThreadGroup::for_entries(arrays.size).split(arrays.size, cpu::cache_line, [&](int64_t first, int64_t count) {
    cpu::kernels().adam(rates, count, arrays.weight + first, arrays.gradient + first, arrays.mean + first,
                        arrays.mean_square + first);
  });
}

}  // namespace

void adam_update(std::span<const AdamTensors> parameters, const AdamStep& step, Kernels kernels) {
  if (parameters.empty()) return;
  const c10::Device device = parameters.front().weight.device();
  const bool on_gpu = kernels == Kernels::fused && cuda::has_kernels(device);
  const bool tuned = on_gpu || (device.is_cpu() && kernels != Kernels::reference);
  std::vector<AdamArrays> arrays;
  for (const AdamTensors& tensors : parameters) {
    if (!tuned || !fits_kernels(tensors, device)) {
      plain_update(tensors, step);
      continue;
    }
    const auto& [weight, gradient, mean, mean_square] = tensors;
    arrays.push_back({floats(weight), floats(gradient), floats(mean), floats(mean_square), weight.numel()});
    weight.unsafeGetTensorImpl()->bump_version();  // so that autograd refuses a graph made with the old values
  }

  const AdamRates rates = {.mean_rate = static_cast<float>(1 - step.beta1),
                           .square_decay = static_cast<float>(step.beta2),
                           .square_rate = static_cast<float>(1 - step.beta2),
                           .deviation_scale = static_cast<float>(1 / correction(step)),
                           .epsilon = static_cast<float>(step.epsilon),
                           .step_size = static_cast<float>(step_size(step))};
  if (!on_gpu) {
    for (const AdamArrays& parameter : arrays) update_on_cpu(parameter, rates);
  } else if constexpr (cuda::built) {
    const c10::DeviceGuard on_device(device);
    cuda::adam(arrays, rates);
  }
}

}  // namespace abrupt::ops
