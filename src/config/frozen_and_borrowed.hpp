#pragma once

#include "abrupt/config/experiment.hpp"

namespace abrupt {

/// Refuses a name that the registry lacks.
const HookFunction& custom_action(const std::string& name, const Registry& registry);

/// Reads and checks `freeze`, `interventions` and `start_from`. It opens no other run.
void read_frozen_and_borrowed(Fields& fields, Experiment& experiment, const Architecture& architecture,
                              const Task& task);

}  // namespace abrupt
