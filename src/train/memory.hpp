#pragma once

#include "abrupt/experiment/experiment.hpp"

namespace abrupt {

/// Refuses an experiment whose weights, gradients, state, activations and data cannot fit the device's memory.
/// The estimate errs low, so that nothing that would fit is refused.
void check_memory(const Experiment& experiment, c10::Device device);

}  // namespace abrupt
