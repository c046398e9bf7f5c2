#pragma once

#include <string>
#include <vector>

#include "abrupt/config/experiment.hpp"

namespace abrupt {

/// How a step goes through its batch and its parameters, which decides the memory that it needs. All ranks make the
/// same plan.
struct StepPlan {
  int64_t pass_size = 0;  ///< the most examples in one forward and backward pass
  bool graphed = false;   ///< whether that pass is a CUDA graph
  /// Indices into the trained parameters, in descending order. Once the backward pass has come down to an index, the
  /// parameters from there on are updated, and their gradients freed.
  std::vector<size_t> early_from{};
  std::string late_because{};  ///< why there are none
  double gradient_bytes = 0;   ///< the most that are held at once
  bool recomputes = false;     ///< whether the blocks keep only their inputs
};

StepPlan plan_step(const Experiment& experiment, c10::Device device);

/// Refuses an experiment whose weights, gradients, state, activations and data cannot fit the device's memory.
/// The estimate errs low, so that nothing that would fit is refused.
void check_memory(const Experiment& experiment, c10::Device device);

}  // namespace abrupt
