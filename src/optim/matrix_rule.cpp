#include "optim/matrix_rule.hpp"

#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_sub.h>
#include <ATen/ops/stack.h>

namespace abrupt {
namespace {

// In entries. A matrix that is larger than its device's stacks goes alone.
constexpr int64_t largest_cpu_stack = 1 << 21;
constexpr int64_t largest_gpu_stack = 1 << 24;
/// Up to this size, launching a stack's kernels takes longer than running them. A graph keeps its memory for good.
constexpr int64_t largest_graphed_stack = 1 << 22;

}  // namespace

MatrixRule::MatrixRule(Fields& fields) { fields.read("weight_decay", weight_decay_, at_least(0)); }

std::vector<at::Tensor> MatrixRule::smoothed(std::span<Slot* const> slots) const {
  std::vector<at::Tensor> gradients;
  for (const Slot* slot : slots) gradients.push_back(slot->gradient);
  return gradients;
}

at::Tensor MatrixRule::stacked_directions(const std::vector<at::Tensor>& gradients, const StepInfo& info) const {
  const at::Tensor& first = gradients.front();
  const int64_t count = std::ssize(gradients);
  if (info.kernels != Kernels::fused || count * first.numel() > largest_graphed_stack) {
    return directions(count == 1 ? first.unsqueeze(0) : at::stack(gradients), info);
  }
  const std::vector shape = {count, first.size(0), first.size(1)};
  GraphedStack& stack = graphs_[{shape, first.scalar_type(), first.device().index(), info.precision}];
  if (!stack.gradients.defined()) stack.gradients = first.new_empty(shape);
  at::stack_out(stack.gradients, gradients);
  stack.graph.run(first.device(), [&] { stack.directions = directions(stack.gradients, info); });
  return stack.directions;
}

void MatrixRule::update(std::span<Slot> slots, const StepInfo& info) const {
  std::map<std::vector<int64_t>, std::vector<Slot*>> by_shape;
  for (Slot& slot : slots) by_shape[slot.gradient.sizes().vec()].push_back(&slot);

  for (const auto& [shape, alike] : by_shape) {
    const int64_t largest_stack = alike.front()->gradient.is_cpu() ? largest_cpu_stack : largest_gpu_stack;
    const size_t per_stack = std::max<int64_t>(largest_stack / (shape[0] * shape[1]), 1);
    for (size_t first = 0; first < alike.size(); first += per_stack) {
      const auto stack = std::span(alike).subspan(first, std::min(per_stack, alike.size() - first));
      const std::vector<at::Tensor> steps = stacked_directions(smoothed(stack), info).unbind();
      std::vector<at::Tensor> weights;
      for (const Slot* slot : stack) weights.push_back(slot->parameter.value);
      if (weight_decay_ != 0) at::_foreach_mul_(weights, 1 - info.learning_rate * weight_decay_);
      at::_foreach_sub_(weights, steps, info.learning_rate);
    }
  }
}

}  // namespace abrupt
