#include <ATen/TensorOperators.h>

#include <cmath>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/team.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/tuned.hpp"

namespace abrupt::ops {

void adam_update(const at::Tensor& weight, const at::Tensor& gradient, const at::Tensor& mean,
                 const at::Tensor& mean_square, const AdamStep& step, Kernels kernels) {
  const double step_size = step.learning_rate / (1 - std::pow(step.beta1, step.count));
  const double correction = std::sqrt(1 - std::pow(step.beta2, step.count));
  const auto fits = [&](const at::Tensor& tensor) {
    return is_cpu_fp32(tensor) && tensor.is_contiguous() && tensor.sizes() == weight.sizes();
  };
  if (kernels == Kernels::reference || !fits(weight) || !fits(gradient) || !fits(mean) || !fits(mean_square)) {
    mean.lerp_(gradient, 1 - step.beta1);
    mean_square.mul_(step.beta2).addcmul_(gradient, gradient, 1 - step.beta2);
    weight.addcdiv_(mean, mean_square.sqrt() / correction + step.epsilon, -step_size);
    return;
  }

  const cpu::AdamRates rates = {.mean_rate = static_cast<float>(1 - step.beta1),
                                .square_decay = static_cast<float>(step.beta2),
                                .square_rate = static_cast<float>(1 - step.beta2),
                                .deviation_scale = static_cast<float>(1 / correction),
                                .epsilon = static_cast<float>(step.epsilon),
                                .step_size = static_cast<float>(step_size)};
  cpu::Team::for_entries(weight.numel()).split(weight.numel(), cpu::cache_line, [&](int64_t first, int64_t count) {
    cpu::kernels().adam(rates, count, floats(weight) + first, floats(gradient) + first, floats(mean) + first,
                        floats(mean_square) + first);
  });
  weight.unsafeGetTensorImpl()->bump_version();  // so that autograd refuses a graph made with the old values
}

}  // namespace abrupt::ops
