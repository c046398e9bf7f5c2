#pragma once

#include "abrupt/model/interventions.hpp"

namespace abrupt {

/// What computes a model's outputs under some interventions. Its inner activations may be others.
struct Intervened {
  Model model;
  Hooks hooks;
};

/// A head whose queries are zero attends uniformly. So if the interventions do nothing else, they need no hook, which
/// would take its block off the tuned path.
Intervened intervened(const Model& model, const Interventions& interventions, const Inputs& sample);

}  // namespace abrupt
