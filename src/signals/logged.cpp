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

void add_noise(Json& row, const Objective& objective, const std::shared_ptr<const Task>& task, int64_t size) {
  constexpr int64_t batches = 16;
  const Json found =
      gradient_noise(objective.on_random_batches(task, "train", size), objective.values(), size, batches);
  row.update({{"gradient_signal", found["signal"]},
              {"gradient_noise", found["noise"]},
              {"noise_scale", found["noise_scale"]}});
}

void add_extremes(Json& row, const Objective& objective, const Batch& batch) {
  const Json found = solvers::spectrum_of(objective.hessian(batch), solvers::flat(objective.values()),
                                          {.steps = 30, .tolerance = 0.03, .trace_probes = 0, .density_probes = 0});
  row.update({{"curvature_top", found["top"]}, {"curvature_bottom", found["bottom"]}});
}

}  // namespace

void add_measurements(Json& row, const Model& model, const Experiment& experiment,
                      const std::shared_ptr<const Task>& task, const Batch& held_out) {
  constexpr int64_t examples = 64, positions = 4096;
  const Batch batch = first_examples(held_out, examples, positions);
  for (const std::string& name : experiment.train.measure) {
    if (const auto own = experiment.registry.measurements.find(name); own != experiment.registry.measurements.end()) {
      const Json columns = own->second(model, held_out);
      for (const auto& [column, value] : columns.items()) {
        if (row.contains(column))
          throw InputError(name, " gives the column ", column, ", which the row of metrics has already");
        row[column] = value;
      }
      continue;
    }
    try {
      if (name == "signatures") add_signatures(row, model, *task, batch);
      if (name == "weight_norm") add_weight_norms(row, model);
      if (name == "gradient_noise")
        add_noise(row, {model, experiment, experiment.kernels}, task, batch.targets.size(0));
      if (name == "curvature") add_extremes(row, {model, experiment, Kernels::reference}, batch);
    } catch (const solvers::NotFinite&) {  // NOLINT(bugprone-empty-catch): a run that is about to diverge goes on until
                                           // it does
    }
  }
}

}  // namespace abrupt::signals
