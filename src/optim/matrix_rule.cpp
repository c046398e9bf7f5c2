#include "optim/matrix_rule.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

namespace abrupt {
namespace {

constexpr int64_t stack_budget = 1 << 21;  // entries; a larger matrix goes alone

}  // namespace

MatrixRule::MatrixRule(Fields& fields) { fields.read("weight_decay", weight_decay_, at_least(0)); }

void MatrixRule::update(std::span<Slot> slots, const StepInfo& info) const {
  std::map<std::vector<int64_t>, std::vector<Slot*>> by_shape;
  for (Slot& slot : slots) by_shape[slot.gradient.sizes().vec()].push_back(&slot);

  for (const auto& [shape, alike] : by_shape) {
    const size_t per_stack = std::max<int64_t>(stack_budget / (shape[0] * shape[1]), 1);
    for (size_t first = 0; first < alike.size(); first += per_stack) {
      const auto stack = std::span(alike).subspan(first, std::min(per_stack, alike.size() - first));
      std::vector<at::Tensor> gradients;
      for (Slot* slot : stack) gradients.push_back(smoothed(*slot));
      const at::Tensor stacked = gradients.size() == 1 ? gradients.front().unsqueeze(0) : at::stack(gradients);
      const std::vector<at::Tensor> steps = directions(stacked, info).unbind();
      for (size_t i = 0; i < stack.size(); ++i) {
        const at::Tensor& weight = stack[i]->parameter.value;
        if (weight_decay_ != 0) weight.mul_(1 - info.learning_rate * weight_decay_);
        weight.sub_(steps[i], info.learning_rate);
      }
    }
  }
}

}  // namespace abrupt
