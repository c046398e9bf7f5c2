#pragma once

#include "abrupt/config/experiment.hpp"

namespace abrupt {

/// Reads and checks `freeze`, `interventions` and `start_from`. It opens no other run.
void read_frozen_and_borrowed(Fields& fields, Experiment& experiment, const std::vector<PlannedParameter>& plan,
                              const Task& task);

}  // namespace abrupt
