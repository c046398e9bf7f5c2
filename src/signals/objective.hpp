#pragma once

#include <memory>

#include "abrupt/config/experiment.hpp"
#include "solvers/lanczos.hpp"

namespace abrupt::signals {

/// An experiment's loss as a function of its trained parameters, on a copy of a model that computes in fp32.
class Objective {
 public:
  /// A second derivative needs the `reference` kernels.
  Objective(const Model& model, const Experiment& experiment, Kernels kernels);

  const Model& model() const { return model_; }
  const std::vector<Parameter>& trained() const { return trained_; }
  /// The tensors of all trained parameters, or of one component's.
  solvers::Tensors values(std::optional<Component> component = {}) const;

  at::Tensor losses(const Batch& batch) const;
  /// Products with the Hessian of the batch's mean loss. A batch that is too large to keep is gone through each time.
  solvers::Operator hessian(const Batch& batch) const;
  /// The loss on random batches of `size` from a split, drawn with replacement and apart from the run's own. They are
  /// kept, so the function serves several chains.
  BatchLoss on_random_batches(const std::shared_ptr<const Task>& task, const std::string& split, int64_t size) const;

 private:
  Model model_;
  std::vector<Parameter> trained_;
};

/// The batch's first examples: at most that many, and no more than hold `positions` in all.
Batch first_examples(const Batch& batch, int64_t examples, int64_t positions = INT64_MAX);

}  // namespace abrupt::signals
