#include "run/measuring.hpp"

#include <algorithm>
#include <array>

#include "abrupt/run/bound_interventions.hpp"
#include "abrupt/run/subject.hpp"
#include "config/parts.hpp"
#include "core/device.hpp"
#include "model/transformer/growth.hpp"
#include "run/machine.hpp"
#include "run/record.hpp"

namespace abrupt {

Experiment measuring_experiment(const Run& run, const Overrides& overrides) {
  for (const std::string& change : overrides) {
    const auto is_about = [&](const char* start) { return change.starts_with(start); };
    if (std::ranges::none_of(std::array{"task.", "task=", "train.eval_size=", "train.interventions=", "device=",
                                        "precision=", "kernels=", "threads="},
                             is_about)) {
      throw InputError("cannot set ", change,
                       ": a measurement takes task.KEY, train.eval_size, train.interventions, device, precision, "
                       "kernels and threads");
    }
  }
  Experiment trained = run.experiment();
  if (overrides.empty()) return trained;
  Experiment experiment = parse_experiment(to_json(trained), overrides, run.registry());
  if (const std::string misfit = task_misfit(trained, experiment); !misfit.empty())
    throw InputError("that task ", misfit);
  return experiment;
}

Compute measuring_compute(const Run& run, const Experiment& experiment, const Overrides& overrides, const Warn& warn) {
  const auto sets_device = [](const std::string& change) { return change.starts_with("device="); };
  return compute_of(experiment, std::ranges::any_of(overrides, sets_device) ? find_device(experiment.device)
                                                                            : recorded_device(run, warn));
}

Model under_training_interventions(const Run& run, const Model& model, const Interventions& interventions,
                                   int64_t step) {
  const Interventions now = in_force(interventions, step);
  if (now.empty()) return model.bare();
  const bool takes_means = std::ranges::count(now, Action::mean, &Intervention::action) > 0;
  return under_interventions(model, bound(now, run.experiment(), model.compute()),
                             takes_means ? run.held_out().inputs() : Inputs());
}

Model at_final_depth(const Run& run, Model model) {
  if (model.architecture().weight_layout() == nullptr) return model;
  for (const StoredSegment& segment : read_record(run.folder()).segments) {
    const int64_t layers = segment.config.at("model").at("layers");
    if (layers > model.options().layers) model = deepened(model, layers);
  }
  return model;
}

bool sets_interventions(const Overrides& overrides) {
  return std::ranges::any_of(overrides,
                             [](const std::string& change) { return change.starts_with("train.interventions="); });
}

Model analysed_model(const Run& run, int64_t step, const Compute& compute, const Overrides& overrides) {
  Model model = at_final_depth(run, run.model_at(step, compute));
  if (!sets_interventions(overrides)) return model;
  return under_training_interventions(run, model, measuring_experiment(run, overrides).train.interventions, step);
}

Model Subject::model_at(int64_t step) const { return analysed_model(run, step, final_model.compute(), overrides); }

Experiment Subject::experiment() const { return measuring_experiment(run, overrides); }

Batch Subject::data(std::optional<int64_t> size) const {
  Experiment changed = experiment();
  changed.train.eval_size = size.value_or(changed.train.eval_size);
  return evaluation_data(changed, split);
}

bool has_data(const Experiment& experiment) { return make_task(experiment)->names_its_data(); }

}  // namespace abrupt
