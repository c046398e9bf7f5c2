#include "optim/optimizer.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <array>

#include "core/key_error.hpp"
#include "core/names.hpp"

namespace abrupt {
namespace {

/// The side of the parameter that stands in for a real one, which may be too large to make.
constexpr int64_t side = 32;

void clip(const std::vector<at::Tensor>& gradients, double largest_norm) {
  if (gradients.empty()) return;
  const at::Tensor norm = at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients)));
  at::_foreach_mul_(gradients, (largest_norm / (norm + 1e-6)).clamp_max(1));
}

}  // namespace

Optimizer::Optimizer(Fields& fields, const RuleTypes& types, int64_t layers) : layers_(layers) {
  std::string name;
  fields.choose("type", name, keys_of(types));
  read_group(fields, name, types.at(name));

  if (Json none; fields.peek("fallback").is_null() && !types.at(name).matrices_only) {
    fields.read("fallback", none);
    return;
  }
  fields.nest("fallback", [&](Fields& fallback) {
    std::string fallback_name = "adam";
    fallback.choose("type", fallback_name, keys_of(types));
    if (types.at(fallback_name).matrices_only) fallback.refuse("type", "which updates only the blocks' matrices");
    read_group(fallback, fallback_name, types.at(fallback_name));
  });
}

void Optimizer::read_group(Fields& fields, const std::string& name, const RuleType& type) {
  double rate = type.default_learning_rate;
  fields.read("learning_rate", rate, between(0, 1e30));
  groups_.push_back({name, type.make(fields), rate});
  read_scaling(fields, "rate_scaling", groups_.back().rate_scaling);
}

void Optimizer::check_against(const std::vector<PlannedParameter>& plan) const {
  const std::array<std::string, 2> paths = {"optimizer.rate_scaling", "optimizer.fallback.rate_scaling"};
  for (size_t group = 0; group < groups_.size(); ++group) {
    check_scaling(groups_[group].rate_scaling, paths.at(group), plan);
    for (const auto& entry : groups_[group].rate_scaling.factors) {
      const auto is_scaled = [&](const PlannedParameter& planned) {
        return group_of(planned.parameter) == group && planned.parameter.matches(entry.first);
      };
      if (std::ranges::any_of(plan, is_scaled)) continue;
      throw KeyError(paths.at(group), paths.at(group), " has a factor for ", entry.first,
                     ", which the other rule updates; move it to ", paths.at(1 - group));
    }
  }
}

size_t Optimizer::group_of(const Parameter& parameter) const {
  return parameter.layer && parameter.role == Role::matrix ? 0 : groups_.size() - 1;
}

void Optimizer::add(const Parameter& parameter, int64_t first_step, const NamedTensors& inherited) {
  Group& group = groups_[group_of(parameter)];
  const at::NoGradGuard no_gradients;
  RuleState state = group.rule->initial_state(parameter);
  for (auto& [key, tensor] : state) {
    if (const auto found = inherited.find(parameter.name + "." + key); found != inherited.end()) tensor = found->second;
  }
  Bucket& bucket = group.buckets[{first_step, factor_for(parameter, group.rate_scaling, layers_)}];
  bucket.slots.push_back({parameter, {}, std::move(state)});
  bucket.places.push_back(trained_.size());
  trained_.push_back(parameter.value.requires_grad_(true));
}

void Optimizer::step(int64_t step, double rate_factor, std::optional<double> clip_norm, const Compute& compute,
                     size_t first, size_t end) {
  const at::NoGradGuard no_gradients;
  const auto chosen = [&](Bucket& bucket) {
    const auto from = [&](size_t place) {
      return bucket.slots.begin() + (std::ranges::lower_bound(bucket.places, place) - bucket.places.begin());
    };
    return std::span<Slot>(from(first), from(end));
  };
  std::vector<at::Tensor> clipped;
  for (Group& group : groups_) {
    for (auto& [shared, bucket] : group.buckets) {
      for (Slot& slot : chosen(bucket)) {
        slot.gradient = std::exchange(slot.parameter.value.mutable_grad(), {});
        if (clip_norm) clipped.push_back(slot.gradient);
      }
    }
  }
  if (clip_norm) clip(clipped, *clip_norm);
  for (Group& group : groups_) {
    for (auto& [shared, bucket] : group.buckets) {
      const auto [first_step, factor] = shared;
      const std::span<Slot> slots = chosen(bucket);
      const StepInfo info = {group.learning_rate * rate_factor * factor, step - first_step, compute.kernels,
                             compute.precision};
      if (!slots.empty()) group.rule->update(slots, info);
      for (Slot& slot : slots) slot.gradient.reset();
    }
  }
}

std::optional<std::string> Optimizer::inseparable_rule() const {
  for (const Group& group : groups_) {
    if (!group.rule->is_separable()) return group.type;
  }
  return std::nullopt;
}

NamedTensors Optimizer::state() const {
  NamedTensors tensors;
  for (const Group& group : groups_) {
    for (const auto& [shared, bucket] : group.buckets) {
      for (const Slot& slot : bucket.slots) {
        for (const auto& [key, tensor] : slot.state) tensors[slot.parameter.name + "." + key] = tensor;
      }
    }
  }
  return tensors;
}

RuleState Optimizer::stand_in_state(Parameter parameter) const {
  parameter.value = parameter.role == Role::vector ? at::zeros({side * side}) : at::zeros({side, side});
  return groups_[group_of(parameter)].rule->initial_state(parameter);
}

std::string Optimizer::rule_of(const Parameter& parameter) const {
  std::string rule = groups_[group_of(parameter)].type;
  for (const auto& [key, tensor] : stand_in_state(parameter)) rule += detail::concat(" ", key, tensor.sizes());
  return rule;
}

double Optimizer::state_per_value(const Parameter& parameter) const {
  double values = 0;
  for (const auto& [key, tensor] : stand_in_state(parameter)) values += static_cast<double>(tensor.numel());
  return std::floor(values / (side * side));
}

}  // namespace abrupt
