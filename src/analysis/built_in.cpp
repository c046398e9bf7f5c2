#include "analysis/built_in.hpp"
#include "run/built_in_parts.hpp"
#include "run/checkpoint.hpp"

namespace abrupt::analysis {

std::map<std::string, Analysis> known(const Registry& registry) {
  std::map<std::string, Analysis> all = registry.analyses;
  all.insert(built_in_parts().analyses.begin(), built_in_parts().analyses.end());
  return all;
}

std::shared_ptr<const Task> task_of(const Subject& subject) { return make_task(subject.experiment()); }

std::vector<int64_t> whole_checkpoints(const Run& run) {
  std::vector<int64_t> steps = run.checkpoints();
  std::erase_if(steps,
                [&](int64_t step) { return !Checkpoint(run.folder(), step).is_whole(Checkpoint::Part::weights); });
  return steps;
}

double forward_operations(const Model& model, const Batch& batch) {
  const ModelSizes sizes = model.architecture().model_sizes();
  const int64_t length = batch.targets.size(1);
  int64_t weights = sizes.width * (model.dimensions().outputs + 2 * sizes.layers * length);  // the readout may be tied
  for (const Parameter& parameter : model.parameters()) {
    const bool is_multiplied =
        parameter.layer ? parameter.role != Role::vector : parameter.role == Role::matrix && sizes.width == 0;
    if (is_multiplied) weights += parameter.value.numel();
  }
  return 2 * static_cast<double>(weights) * static_cast<double>(batch.targets.size(0) * length);
}

std::function<double(const Subject&)> forward_passes(double count) {
  return [=](const Subject& subject) { return count * forward_operations(subject.final_model, subject.data()); };
}

std::string lacks_states(const Subject& subject) {
  return subject.final_model.architecture().state_points().empty()
             ? "it needs a model with hook points for its hidden states; for a PyTorch module, declare blocks in "
               "register_model"
             : "";
}

}  // namespace abrupt::analysis
