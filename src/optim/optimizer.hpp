#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "io/safetensors.hpp"
#include "model/scaling.hpp"
#include "optim/rules.hpp"

namespace abrupt {

/// One rule for all parameters, or one for the blocks' matrices and a fallback for the rest.
class Optimizer {
 public:
  /// Reads the `optimizer` of a config. It has no parameters until `add` gives it some, of a model of `layers`.
  Optimizer(Fields& fields, const RuleTypes& types, int64_t layers = 1);

  /// Refuses a `rate_scaling` that names what the model lacks.
  void check_against(const std::vector<PlannedParameter>& plan) const;

  /// Makes a parameter need gradients, and gives it to its rule, which counts its updates from `first_step`. Its state
  /// is new, but for the tensors that `inherited` has under their names.
  void add(const Parameter& parameter, int64_t first_step = 0, const NamedTensors& inherited = {});

  /// The values of the parameters, in the order in which they were added.
  std::span<const at::Tensor> trained() const { return trained_; }

  /// Spends gradients on update number `step`, at `rate_factor` times each rule's rate: those of `trained` from `first`
  /// to `end`, which must be all unless the rules are separable.
  void step(int64_t step, double rate_factor, std::optional<double> clip_norm, const Compute& compute, size_t first = 0,
            size_t end = SIZE_MAX);

  /// The type of a rule that needs all its gradients at once, if there is one.
  std::optional<std::string> inseparable_rule() const;
  /// Of the rule for the blocks' matrices.
  bool trades_time_for_memory() const { return groups_.front().rule->trades_time_for_memory(); }

  /// The rules' own tensors, not copies, named PARAMETER.KEY.
  NamedTensors state() const;

  /// The type of a parameter's rule and the form of its state. Optimizers that agree on it can hand that state on.
  std::string rule_of(const Parameter& parameter) const;

  /// How many values of state the rule of a parameter keeps for each of its own.
  double state_per_value(const Parameter& parameter) const;

  double learning_rate() const { return groups_.front().learning_rate; }

 private:
  /// Parameters that have one rule since one step, and one rate.
  struct Bucket {
    std::vector<Slot> slots;
    std::vector<size_t> places;  // of each in `trained_`
  };

  struct Group {
    std::string type;
    std::unique_ptr<UpdateRule> rule;
    double learning_rate = 0;
    Scaling rate_scaling{};
    std::map<std::pair<int64_t, double>, Bucket> buckets{};  // by their first step and the factor on their rate
  };

  void read_group(Fields& fields, const std::string& name, const RuleType& type);
  size_t group_of(const Parameter& parameter) const;
  RuleState stand_in_state(Parameter parameter) const;

  int64_t layers_;
  std::vector<Group> groups_;  // the rule, then its fallback if it has one
  std::vector<at::Tensor> trained_;
};

}  // namespace abrupt
