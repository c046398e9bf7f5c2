#include "optim/optimizer.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "core/names.hpp"

namespace abrupt {

Optimizer::Optimizer(Fields& fields, const RuleTypes& types) {
  std::string name;
  fields.choose("type", name, keys_of(types));
  read_group(fields, types.at(name));

  if (Json none; fields.peek("fallback").is_null() && !types.at(name).matrices_only) {
    fields.read("fallback", none);
    return;
  }
  fields.nest("fallback", [&](Fields& fallback) {
    std::string fallback_name = "adam";
    fallback.choose("type", fallback_name, keys_of(types));
    if (types.at(fallback_name).matrices_only) fallback.refuse("type", "which updates only the blocks' matrices");
    read_group(fallback, types.at(fallback_name));
  });
}

void Optimizer::read_group(Fields& fields, const RuleType& type) {
  double rate = type.default_learning_rate;
  fields.read("learning_rate", rate, between(0, 1e30));
  groups_.push_back({type.make(fields), rate});
}

size_t Optimizer::group_of(const Parameter& parameter) const {
  return parameter.layer && parameter.role == Role::matrix ? 0 : groups_.size() - 1;
}

void Optimizer::add(const Parameter& parameter) {
  Group& group = groups_[group_of(parameter)];
  const at::NoGradGuard no_gradients;
  group.slots.push_back({parameter, {}, group.rule->initial_state(parameter)});
  parameter.value.requires_grad_(true);
}

void Optimizer::step(int64_t step, double rate_factor, std::optional<double> clip_norm, Kernels kernels) {
  const at::NoGradGuard no_gradients;
  for (Group& group : groups_) {
    for (Slot& slot : group.slots) slot.gradient = std::exchange(slot.parameter.value.mutable_grad(), {});
  }
  if (clip_norm) clip(*clip_norm);
  for (Group& group : groups_) {
    group.rule->update(group.slots, {group.learning_rate * rate_factor, step, kernels});
    for (Slot& slot : group.slots) slot.gradient.reset();
  }
}

void Optimizer::clip(double largest_norm) {
  std::vector<at::Tensor> norms;
  for (const Group& group : groups_) {
    for (const Slot& slot : group.slots) norms.push_back(at::linalg_vector_norm(slot.gradient));
  }
  const at::Tensor factor = (largest_norm / (at::linalg_vector_norm(at::stack(norms)) + 1e-6)).clamp_max(1);
  for (const Group& group : groups_) {
    for (const Slot& slot : group.slots) slot.gradient.mul_(factor);
  }
}

NamedTensors Optimizer::state() const {
  NamedTensors tensors;
  for (const Group& group : groups_) {
    for (const Slot& slot : group.slots) {
      for (const auto& [key, tensor] : slot.state) tensors[slot.parameter.name + "." + key] = tensor;
    }
  }
  return tensors;
}

double Optimizer::state_per_value(Parameter parameter) const {
  constexpr int64_t side = 32;  // a stand-in, as the real one may be too large to make
  parameter.value = parameter.role == Role::vector ? at::zeros({side * side}) : at::zeros({side, side});
  double values = 0;
  for (const auto& [key, tensor] : groups_[group_of(parameter)].rule->initial_state(parameter)) {
    values += static_cast<double>(tensor.numel());
  }
  return std::floor(values / (side * side));
}

}  // namespace abrupt
