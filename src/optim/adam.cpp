#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/zeros_like.h>

#include "ops/adam.hpp"
#include "optim/rules.hpp"

namespace abrupt {
namespace {

/// Adam adds its weight decay to the gradient; AdamW shrinks the weight itself.
enum class WeightDecay { in_gradient, decoupled };

class Adam : public UpdateRule {
 public:
  Adam(Fields& fields, WeightDecay kind) : kind_(kind), weight_decay_(kind == WeightDecay::decoupled ? 1e-2 : 0) {
    fields.read("betas", betas_, {.low = 0, .high = 1, .excludes_high = true});
    if (betas_.size() != 2) fields.refuse("betas", "but must be two numbers");
    fields.read("eps", epsilon_, above(0));
    fields.read("weight_decay", weight_decay_, at_least(0));
  }

  RuleState initial_state(const Parameter& parameter) const override {
    return {{"mean", at::zeros_like(parameter.value)}, {"mean_square", at::zeros_like(parameter.value)}};
  }

  void update(std::span<Slot> slots, const StepInfo& info) const override {
    const ops::AdamStep step = {info.learning_rate, betas_[0], betas_[1], epsilon_, info.step + 1};
    std::vector<ops::AdamTensors> tensors;
    std::vector<at::Tensor> weights, gradients;
    for (const auto& [parameter, gradient, state] : slots) {
      tensors.push_back({parameter.value, gradient, state.at("mean"), state.at("mean_square")});
      weights.push_back(parameter.value);
      gradients.push_back(gradient);
    }
    if (weight_decay_ != 0 && kind_ == WeightDecay::in_gradient) at::_foreach_add_(gradients, weights, weight_decay_);
    if (weight_decay_ != 0 && kind_ == WeightDecay::decoupled) {
      at::_foreach_mul_(weights, 1 - info.learning_rate * weight_decay_);
    }
    ops::adam_update(tensors, step, info.kernels);
  }

  bool is_separable() const override { return true; }

 private:
  WeightDecay kind_;
  std::vector<double> betas_ = {0.9, 0.999};
  double epsilon_ = 1e-8;
  double weight_decay_;
};

}  // namespace

std::unique_ptr<UpdateRule> read_adam(Fields& fields) {
  return std::make_unique<Adam>(fields, WeightDecay::in_gradient);
}

std::unique_ptr<UpdateRule> read_adamw(Fields& fields) {
  return std::make_unique<Adam>(fields, WeightDecay::decoupled);
}

}  // namespace abrupt
