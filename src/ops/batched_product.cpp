#include <ATen/core/grad_mode.h>

#include "ops/cpu/product.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/tuned.hpp"

namespace abrupt::ops {
namespace {

bool fits_kernels(const at::Tensor& stack) {
  return is_cpu_fp32(stack) && stack.dim() == 3 && stack.numel() > 0 &&
         (stack.stride(1) == 1 || stack.stride(2) == 1) && !(stack.requires_grad() && at::GradMode::is_enabled());
}

cpu::Matrix matrix_at(const at::Tensor& stack, int64_t index) {
  return {floats(stack) + index * stack.stride(0), stack.size(1), stack.size(2), stack.stride(1), stack.stride(2)};
}

}  // namespace

at::Tensor batched_product(const at::Tensor& left, const at::Tensor& right, Kernels kernels) {
  if (kernels == Kernels::reference || !fits_kernels(left) || !fits_kernels(right) || left.size(0) != right.size(0) ||
      left.size(2) != right.size(1)) {
    return left.bmm(right);
  }
  auto output = pooled_tensor({left.size(0), left.size(1), right.size(2)});
  cpu::each_item(left.size(0), left.numel() * right.size(2), [&](int64_t index, cpu::Team team) {
    cpu::multiply(team, matrix_at(output, index), matrix_at(left, index), {matrix_at(right, index)});
  });
  return output;
}

}  // namespace abrupt::ops
