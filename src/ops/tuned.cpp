#include "ops/tuned.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>

namespace abrupt::ops {

std::string block_kernels(const BlockForm& /*form*/, const Compute& /*compute*/) { return "reference"; }

at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, const Compute& compute) {
  return block(input, weights, form, compute.precision);
}

void adam_update(const at::Tensor& weight, const at::Tensor& gradient, const at::Tensor& mean,
                 const at::Tensor& mean_square, const AdamStep& step, Kernels /*kernels*/) {
  mean.lerp_(gradient, 1 - step.beta1);
  mean_square.mul_(step.beta2).addcmul_(gradient, gradient, 1 - step.beta2);
  const auto deviation = mean_square.sqrt() / std::sqrt(1 - std::pow(step.beta2, step.count)) + step.epsilon;
  weight.addcdiv_(mean, deviation, -step.learning_rate / (1 - std::pow(step.beta1, step.count)));
}

at::Tensor batched_product(const at::Tensor& left, const at::Tensor& right, Kernels /*kernels*/) {
  return left.bmm(right);
}

}  // namespace abrupt::ops
