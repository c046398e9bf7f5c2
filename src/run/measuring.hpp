#pragma once

#include "abrupt/run/run.hpp"

namespace abrupt {

/// The run's experiment with changes that trained weights can take. Refuses any other.
Experiment measuring_experiment(const Run& run, const Overrides& overrides);

/// On the device that the overrides name, or else on the run's own.
Compute measuring_compute(const Run& run, const Experiment& experiment, const Overrides& overrides, const Warn& warn);

/// False for a model that was imported without a text.
bool has_data(const Experiment& experiment);

}  // namespace abrupt
