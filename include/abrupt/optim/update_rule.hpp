#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "abrupt/core/compute.hpp"
#include "abrupt/core/fields.hpp"
#include "abrupt/model/parameter.hpp"

namespace abrupt {

/// What a rule remembers about one parameter. It is checkpointed.
using RuleState = std::map<std::string, at::Tensor>;

/// One parameter that is being trained.
struct Slot {
  Parameter parameter;
  at::Tensor gradient;  ///< this step's; the rule may overwrite it
  RuleState state;
};

struct StepInfo {
  double learning_rate = 0;  ///< after the schedule
  int64_t step = 0;          ///< how many updates of these slots came before this one; a fork may restart it
  Kernels kernels = Kernels::tuned;
  Precision precision = Precision::fp32;  ///< of the run's products
};

/// How weights follow their gradients. A rule keeps all that changes in its slots, so that a run resumes exactly.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;
  /// Every tensor that the rule will keep for a parameter, as it is before the first step.
  virtual RuleState initial_state(const Parameter& /*parameter*/) const { return {}; }
  /// Changes each slot's `parameter.value` in place. Autograd is off.
  virtual void update(std::span<Slot> slots, const StepInfo& info) const = 0;
  /// Whether each slot's update depends on no other slot. If so, a step may call `update` several times, each with
  /// some of the slots, as soon as the backward pass has their gradients, so that not all of those are held at once.
  virtual bool is_separable() const { return false; }
  /// Whether it keeps no state at the price of a slow update. A wide model then recomputes its blocks by default.
  virtual bool trades_time_for_memory() const { return false; }
};

/// What an `optimizer.type` stands for.
struct RuleType {
  /// Reads the rule's own keys. `type`, `learning_rate` and `fallback` are read for it.
  std::function<std::unique_ptr<UpdateRule>(Fields& fields)> make;
  double default_learning_rate = 1e-3;
  /// Whether the rule takes only the blocks' matrices, and so always has a fallback.
  bool matrices_only = false;
};

}  // namespace abrupt
