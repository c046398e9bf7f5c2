#include "ops/adam.hpp"

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_addcdiv.h>
#include <ATen/ops/_foreach_addcmul.h>
#include <ATen/ops/_foreach_div.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_sqrt.h>

#include <cmath>

#include "ops/cpu_tensors.hpp"

namespace abrupt::ops {
namespace {

double step_size(const AdamStep& step) { return step.learning_rate / (1 - std::pow(step.beta1, step.count)); }
double correction(const AdamStep& step) { return std::sqrt(1 - std::pow(step.beta2, step.count)); }

}  // namespace

void plain_adam_update(std::span<const AdamTensors> parameters, const AdamStep& step) {
  std::vector<at::Tensor> weights, gradients, means, mean_squares;
  for (const auto& [weight, gradient, mean, mean_square] : parameters) {
    weights.push_back(weight);
    gradients.push_back(gradient);
    means.push_back(mean);
    mean_squares.push_back(mean_square);
  }
  at::_foreach_lerp_(means, gradients, 1 - step.beta1);
  at::_foreach_mul_(mean_squares, step.beta2);
  at::_foreach_addcmul_(mean_squares, gradients, gradients, 1 - step.beta2);
  const std::vector<at::Tensor> deviations = at::_foreach_sqrt(mean_squares);
  at::_foreach_div_(deviations, correction(step));
  at::_foreach_add_(deviations, step.epsilon);
  at::_foreach_addcdiv_(weights, means, deviations, -step_size(step));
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
