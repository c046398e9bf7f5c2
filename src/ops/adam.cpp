#include "ops/adam.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>

#include "ops/cpu_tensors.hpp"

namespace abrupt::ops {
namespace {

double step_size(const AdamStep& step) { return step.learning_rate / (1 - std::pow(step.beta1, step.count)); }
double correction(const AdamStep& step) { return std::sqrt(1 - std::pow(step.beta2, step.count)); }

}  // namespace

void plain_adam_update(const AdamTensors& tensors, const AdamStep& step) {
  const auto& [weight, gradient, mean, mean_square] = tensors;
  mean.lerp_(gradient, 1 - step.beta1);
  mean_square.mul_(step.beta2).addcmul_(gradient, gradient, 1 - step.beta2);
  weight.addcdiv_(mean, mean_square.sqrt() / correction(step) + step.epsilon, -step_size(step));
}

bool is_dense_fp32(const AdamTensors& tensors) {
  const auto fits = [&](const at::Tensor& tensor) {
    return tensor.device() == tensors.weight.device() && tensor.scalar_type() == at::kFloat && tensor.is_contiguous() &&
           tensor.numel() > 0 && tensor.sizes() == tensors.weight.sizes();
  };
  return fits(tensors.weight) && fits(tensors.gradient) && fits(tensors.mean) && fits(tensors.mean_square);
}

AdamRates rates_of(const AdamStep& step) {
  return {.mean_rate = static_cast<float>(1 - step.beta1),
          .square_decay = static_cast<float>(step.beta2),
          .square_rate = static_cast<float>(1 - step.beta2),
          .deviation_scale = static_cast<float>(1 / correction(step)),
          .epsilon = static_cast<float>(step.epsilon),
          .step_size = static_cast<float>(step_size(step))};
}

AdamArrays arrays_to_update(const AdamTensors& tensors) {
  const auto& [weight, gradient, mean, mean_square] = tensors;
  weight.unsafeGetTensorImpl()->bump_version();
  return {floats(weight), floats(gradient), floats(mean), floats(mean_square), weight.numel()};
}

}  // namespace abrupt::ops
