#include "signals/logged.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>

#include "signals/objective.hpp"
#include "signals/signatures.hpp"

namespace abrupt::signals {
namespace {

void add_signatures(Json& row, const Model& model, const Task& task, const Batch& batch) {
  const auto is_constant = [](const std::string& name) {
    return name.ends_with("_chance") || name.starts_with("target_");
  };
  for (const auto& [name, values] : plateau_signatures(model, task, batch)) {
    if (!is_constant(name)) row[name] = values.mean().item<double>();
  }
  for (const Samples& layer : head_scores(model, batch)) {
    for (const auto& [name, scores] : layer) {
      if (!is_constant(name)) row[name] = std::max(row.value(name, 0.0), scores.mean(0).max().item<double>());
    }
  }
}

void add_weight_norms(Json& row, const Model& model) {
  std::map<std::string, double> squares;
  for (const Parameter& parameter : model.parameters()) {
    const auto square = parameter.value.detach().square().sum(at::kDouble).item<double>();
    squares["weight_norm"] += square;
    squares["weight_norm_" + component_names()[static_cast<size_t>(parameter.component)]] += square;
  }
  for (const auto& [name, square] : squares) row[name] = std::sqrt(square);
}

}  // namespace

void add_measurements(Json& row, const Model& model, const Experiment& experiment,
                      const std::shared_ptr<const Task>& task, const Batch& held_out) {
  constexpr int64_t examples = 64, positions = 4096, noise_batches = 16;
  const Batch batch = first_examples(held_out, examples, positions);
  for (const std::string& name : experiment.train.measure) {
    if (name == "signatures") add_signatures(row, model, *task, batch);
    if (name == "weight_norm") add_weight_norms(row, model);
    if (name == "gradient_noise") {
      const Objective objective(model, experiment, experiment.kernels);
      const int64_t size = batch.targets.size(0);
      const Json found =
          gradient_noise(objective.on_random_batches(task, "train", size), objective.values(), size, noise_batches);
      row.update({{"gradient_signal", found["signal"]},
                  {"gradient_noise", found["noise"]},
                  {"noise_scale", found["noise_scale"]}});
    }
    if (name == "curvature") {
      const Objective objective(model, experiment, Kernels::reference);
      const Json found = solvers::spectrum_of(objective.hessian(batch), solvers::flat(objective.values()),
                                              {.steps = 30, .tolerance = 0.03, .trace_probes = 0, .density_probes = 0});
      row.update({{"curvature_top", found["top"]}, {"curvature_bottom", found["bottom"]}});
    }
  }
}

}  // namespace abrupt::signals
