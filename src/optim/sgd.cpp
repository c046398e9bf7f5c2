#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_sub.h>
#include <ATen/ops/zeros_like.h>

#include "optim/rules.hpp"

namespace abrupt {
namespace {

class Sgd : public UpdateRule {
 public:
  explicit Sgd(Fields& fields) {
    fields.read("momentum", momentum_, between(0, 1));
    fields.read("dampening", dampening_, between(0, 1));
    fields.read("nesterov", nesterov_);
    fields.read("weight_decay", weight_decay_, at_least(0));
    if (nesterov_ && (momentum_ == 0 || dampening_ != 0)) {
      fields.refuse("nesterov", "which needs a momentum and no dampening");
    }
  }

  RuleState initial_state(const Parameter& parameter) const override {
    if (momentum_ == 0) return {};
    return {{"momentum", at::zeros_like(parameter.value)}};
  }

  void update(std::span<Slot> slots, const StepInfo& info) const override {
    std::vector<at::Tensor> weights, gradients, velocities;
    for (const auto& [parameter, gradient, state] : slots) {
      weights.push_back(parameter.value);
      gradients.push_back(gradient);
      if (momentum_ != 0) velocities.push_back(state.at("momentum"));
    }
    if (weight_decay_ != 0) at::_foreach_add_(gradients, weights, weight_decay_);
    if (momentum_ != 0) {
      at::_foreach_mul_(velocities, momentum_);
      at::_foreach_add_(velocities, gradients, info.step == 0 ? 1 : 1 - dampening_);
    }
    if (nesterov_) at::_foreach_add_(gradients, velocities, momentum_);
    at::_foreach_sub_(weights, momentum_ != 0 && !nesterov_ ? velocities : gradients, info.learning_rate);
  }

  bool is_separable() const override { return true; }

 private:
  double momentum_ = 0;
  double dampening_ = 0;
  bool nesterov_ = false;
  double weight_decay_ = 0;
};

}  // namespace

std::unique_ptr<UpdateRule> read_sgd(Fields& fields) { return std::make_unique<Sgd>(fields); }

}  // namespace abrupt
