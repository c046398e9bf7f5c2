#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "io/safetensors.hpp"
#include "optim/rules.hpp"

namespace abrupt {

/// One rule for all parameters, or one for the blocks' matrices and a fallback for the rest.
class Optimizer {
 public:
  /// Reads the `optimizer` of a config. It has no parameters until `add` gives it some.
  Optimizer(Fields& fields, const RuleTypes& types);

  /// Makes a parameter need gradients, and gives it to its rule.
  void add(const Parameter& parameter);

  /// Spends the parameters' gradients on update number `step`, at `rate_factor` times each rule's rate.
  void step(int64_t step, double rate_factor, std::optional<double> clip_norm, Kernels kernels);

  /// The rules' own tensors, not copies, named PARAMETER.KEY.
  NamedTensors state() const;

  /// How many values of state the rule of a parameter keeps for each of its own.
  double state_per_value(Parameter parameter) const;

  double learning_rate() const { return groups_.front().learning_rate; }

 private:
  struct Group {
    std::unique_ptr<UpdateRule> rule;
    double learning_rate = 0;
    std::vector<Slot> slots{};
  };

  void read_group(Fields& fields, const RuleType& type);
  size_t group_of(const Parameter& parameter) const;
  void clip(double largest_norm);

  std::vector<Group> groups_;  // the rule, then its fallback if it has one
};

}  // namespace abrupt
