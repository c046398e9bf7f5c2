#pragma once

#include "abrupt/config/experiment.hpp"

namespace abrupt::test {

/// An experiment that trains in milliseconds. No size is a multiple of a vector.
inline Experiment tiny_experiment(const Overrides& overrides = {}, const Registry& registry = {}) {
  return parse_experiment(Json::parse(R"({
      "device": "cpu", "threads": 1,
      "task": {"type": "matrix_completion", "rows": 3, "columns": 5, "rank": 2},
      "model": {"type": "bert", "width": 18, "layers": 2, "heads": 3, "mlp_width": 37, "init_std": 0.2},
      "optimizer": {"type": "adam", "learning_rate": 0.01},
      "train": {"steps": 12, "batch_size": 11, "eval_every": 4, "eval_size": 37, "checkpoint_every": 6}})"),
                          overrides, registry);
}

/// The tiny experiment's model at step 0.
inline Model tiny_model(c10::Device device, const Overrides& overrides = {}) {
  const Experiment experiment = tiny_experiment(overrides);
  Model model = make_model(experiment, {device, experiment.precision.value_or(Precision::fp32), experiment.kernels});
  model.initialize(experiment.seed);
  return model;
}

}  // namespace abrupt::test
