#pragma once

#include "abrupt/optim/update_rule.hpp"

namespace abrupt {

/// A rule that moves each matrix along a transformation of its gradient. Matrices of one shape are transformed
/// together, in stacks of bounded size.
class MatrixRule : public UpdateRule {
 public:
  void update(std::span<Slot> slots, const StepInfo& info) const override;
  bool is_separable() const override { return true; }

 protected:
  /// Reads `weight_decay`, which is decoupled, and 0 unless asked for.
  explicit MatrixRule(Fields& fields);

  /// What stands for a slot's gradient in `directions`. A rule with a memory blends that in here.
  virtual at::Tensor smoothed(Slot& slot) const { return slot.gradient; }

  /// From gradients to the directions to step against. Both are [count, outputs, inputs].
  virtual at::Tensor directions(const at::Tensor& gradients, const StepInfo& info) const = 0;

 private:
  double weight_decay_ = 0;
};

}  // namespace abrupt
