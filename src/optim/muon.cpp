#include <ATen/TensorOperators.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "ops/whitening.hpp"
#include "optim/matrix_rule.hpp"
#include "optim/rules.hpp"
#include "optim/whitening_keys.hpp"

namespace abrupt {
namespace {

class Muon : public MatrixRule {
 public:
  explicit Muon(Fields& fields) : MatrixRule(fields), whitening_(fields, WhiteningMethod::quintic) {
    fields.read("momentum", momentum_, {.low = 0, .high = 1, .excludes_high = true});
    fields.read("nesterov", nesterov_);
  }

  RuleState initial_state(const Parameter& parameter) const override {
    return {{"mean", at::zeros_like(parameter.value)}};
  }

 private:
  std::vector<at::Tensor> smoothed(std::span<Slot* const> slots) const override {
    std::vector<at::Tensor> gradients = MatrixRule::smoothed(slots), means;
    for (const Slot* slot : slots) means.push_back(slot->state.at("mean"));
    at::_foreach_lerp_(means, gradients, 1 - momentum_);
    if (!nesterov_) return means;
    at::_foreach_lerp_(gradients, means, momentum_);
    return gradients;
  }

  at::Tensor directions(const at::Tensor& gradients, const StepInfo& info) const override {
    const double tallness = static_cast<double>(gradients.size(1)) / static_cast<double>(gradients.size(2));
    const auto whiten = [&](const at::Tensor& wide) {
      return ops::whiten(wide, whitening_.in_step(info), info.kernels);
    };
    if (tallness <= 1) return whiten(gradients);
    return ops::transposed(whiten(ops::transposed(gradients, info.kernels)), info.kernels).mul_(std::sqrt(tallness));
  }

  WhiteningKeys whitening_;
  double momentum_ = 0.95;
  bool nesterov_ = true;
};

}  // namespace

std::unique_ptr<UpdateRule> read_muon(Fields& fields) { return std::make_unique<Muon>(fields); }

}  // namespace abrupt
