#pragma once

#include "abrupt/config/experiment.hpp"

namespace abrupt {

/// The interventions with what their names stand for: relations from the experiment's task, custom actions from its
/// registry, and the donors of grafts, which compute as `compute` says.
Interventions bound(Interventions interventions, const Experiment& experiment, const Compute& compute = {});

}  // namespace abrupt
