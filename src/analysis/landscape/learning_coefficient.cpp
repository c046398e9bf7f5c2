#include <cmath>

#include "analysis/built_in.hpp"
#include "signals/objective.hpp"

namespace abrupt::analysis {
namespace {

/// The mean over chains, in at most 20 stretches of draws, for a figure.
void add_trace_rows(Table& table, const std::string& component, const Json& traces) {
  const size_t draws = traces.front().size(), stretch = (draws + 19) / 20;
  for (size_t first = 0; first < draws; first += stretch) {
    double sum = 0, count = 0;
    for (const Json& chain : traces) {
      for (size_t draw = first; draw < std::min(first + stretch, draws); ++draw, ++count) {
        sum += chain[draw].is_null() ? NAN : chain[draw].get<double>();
      }
    }
    if (std::isfinite(sum))
      table.push_back({{"scope", "trace"}, {"component", component}, {"draw", first}, {"estimate", sum / count}});
  }
}

Measure prepare_sampling(const Subject& subject) {
  const Experiment experiment = subject.experiment();
  const auto task = task_of(subject);
  const int64_t size = signals::first_examples(subject.data(32), 32, 2048).targets.size(0);

  const signals::Objective last(subject.final_model, experiment, experiment.kernels);
  const Json calibration = calibrate_sgld(last.on_random_batches(task, "train", size), last.values(), {.chains = 2});
  const bool calibrated = calibration["confirmed"];
  const double step_size =
      calibration["step_size"].is_null() ? SgldOptions().step_size : calibration["step_size"].get<double>();

  return [=](const Model& model) {
    const signals::Objective objective(model, experiment, experiment.kernels);
    const BatchLoss loss = objective.on_random_batches(task, "train", size);
    Table table;
    const auto sample = [&](const std::string& name, std::optional<Component> component) {
      const solvers::Tensors moved = objective.values(component);
      if (moved.empty()) return;
      for (const Parameter& parameter : objective.trained()) {  // which saves the others' gradients
        parameter.value.requires_grad_(component.value_or(parameter.component) == parameter.component);
      }
      Json row = {{"scope", "estimate"}, {"component", name}, {"calibrated", calibrated}};
      row.update(learning_coefficient(loss, moved, {.step_size = step_size, .chains = component ? 2 : 4}));
      table.push_back(row);
      add_trace_rows(table, name, row["traces"]);
    };
    sample("all", std::nullopt);
    for (size_t index = 0; index < component_names().size(); ++index)
      sample(component_names()[index], static_cast<Component>(index));
    return table;
  };
}

std::vector<Figure> learning_coefficient_figures() {
  return {
      {.title = "Local learning coefficient",
       .caption = "Roughly half the number of directions that the loss constrains. A negative one means that the "
                  "checkpoint is far from a minimum.",
       .y = {"learning_coefficient"},
       .series = "component",
       .where = {{"scope", "estimate"}}},
      {.title = "Traces of the chains",
       .caption = "The estimate along the mean chain. It should be level in the second half, which is what is kept.",
       .x = "draw",
       .y = {"estimate"},
       .series = "component",
       .where = {{"scope", "trace"}}}};
}

}  // namespace

Analysis learning_coefficient_analysis() {
  return {.prepare = prepare_sampling,
          .uses_final_model = true,
          .figures = learning_coefficient_figures(),
          .on_request = true};
}

}  // namespace abrupt::analysis
