#pragma once

#include "abrupt/config/experiment.hpp"

namespace abrupt::signals {

/// Adds the columns of `train.measure` to a row of metrics. It changes neither the model nor any stream of the run.
void add_measurements(Json& row, const Model& model, const Experiment& experiment,
                      const std::shared_ptr<const Task>& task, const Batch& held_out);

}  // namespace abrupt::signals
