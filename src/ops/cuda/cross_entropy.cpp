#include <c10/core/DeviceGuard.h>

#include "ops/cpu_tensors.hpp"
#include "ops/cuda/block.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/custom_backward.hpp"
#include "ops/readout.hpp"

namespace abrupt::ops::cuda {
namespace {

struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& logits, const at::Tensor& targets) {
    const c10::DeviceGuard on_device(logits.device());
    at::Tensor losses = logits.new_empty(targets.sizes());
    const at::Tensor log_sums = logits.new_empty(targets.sizes());
    cross_entropy_forward({rows_of(logits, at::kFloat), floats(logits), targets.data_ptr<int64_t>(), floats(log_sums)},
                          floats(losses));
    context->save_for_backward({logits, targets, log_sums});
    return losses;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const variable_list saved = context->get_saved_variables();
    const at::Tensor &logits = saved[0], &targets = saved[1], &log_sums = saved[2];
    const at::Tensor gradient = logits.new_empty(logits.sizes());
    cross_entropy_backward({rows_of(logits, at::kFloat), floats(logits), targets.data_ptr<int64_t>(), floats(log_sums)},
                           floats(output_gradients.front().contiguous()), floats(gradient));
    return {gradient, {}};
  }
};

}  // namespace

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets) {
  if constexpr (built) {
    if (is_gpu_fp32(logits) && targets.numel() > 0 && targets.sizes() == logits.sizes().slice(0, logits.dim() - 1)) {
      return CrossEntropy::apply(logits.contiguous(), targets.contiguous());
    }
  }
  return ops::cross_entropy(logits, targets, Kernels::reference);
}

}  // namespace abrupt::ops::cuda
