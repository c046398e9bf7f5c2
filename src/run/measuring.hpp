#pragma once

#include "abrupt/run/run.hpp"

namespace abrupt {

/// The run's experiment with changes that trained weights can take. Refuses any other.
Experiment measuring_experiment(const Run& run, const Overrides& overrides);

/// On the device that the overrides name, or else on the run's own.
Compute measuring_compute(const Run& run, const Experiment& experiment, const Overrides& overrides, const Warn& warn);

/// The model with the `interventions` that are in force at `step` as its permanent hooks. Their means are over the
/// run's held-out data, as in its log.
Model under_training_interventions(const Run& run, const Model& model, const Interventions& interventions,
                                   int64_t step);

/// A model of the run, deepened as the run went on to deepen it, so that a block has one number at every step.
Model at_final_depth(const Run& run, Model model);

/// What an analysis sees of a checkpoint: `Run::model_at` at the run's final depth. If the overrides set
/// `train.interventions`, those replace the ones that it was trained under.
Model analysed_model(const Run& run, int64_t step, const Compute& compute, const Overrides& overrides = {});

/// Whether a measurement's overrides set `train.interventions`.
bool sets_interventions(const Overrides& overrides);

/// False for a model that was imported without a text.
bool has_data(const Experiment& experiment);

}  // namespace abrupt
