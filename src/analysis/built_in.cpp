#include "analysis/built_in.hpp"
#include "analysis/figures.hpp"
#include "run/checkpoint.hpp"

namespace abrupt::analysis {

/// Each built-in one is `Analysis NAME_analysis()`, in a file of its own.
std::map<std::string, Analysis> known(const Registry& registry) {
  std::map<std::string, Analysis> all = registry.analyses;
  const auto add = [&](const std::string& name, Analysis analysis) {
    if (analysis.figures.empty()) analysis.figures = built_in_figures(name);
    all.emplace(name, std::move(analysis));
  };
#define ABRUPT_ADD(name)             \
  extern Analysis name##_analysis(); \
  add(#name, name##_analysis())
  ABRUPT_ADD(ablation);
  ABRUPT_ADD(attention);
  ABRUPT_ADD(attribution);
  ABRUPT_ADD(baseline);
  ABRUPT_ADD(connectivity);
  ABRUPT_ADD(copying);
  ABRUPT_ADD(curvature);
  ABRUPT_ADD(embeddings);
  ABRUPT_ADD(floors);
  ABRUPT_ADD(generalization);
  ABRUPT_ADD(geometry);
  ABRUPT_ADD(gradient_noise);
  ABRUPT_ADD(graph);
  ABRUPT_ADD(learning_coefficient);
  ABRUPT_ADD(logit_lens);
  ABRUPT_ADD(patching);
  ABRUPT_ADD(probes);
  ABRUPT_ADD(quantization);
  ABRUPT_ADD(signatures);
  ABRUPT_ADD(trajectories);
  ABRUPT_ADD(transplant);
  ABRUPT_ADD(transport);
#undef ABRUPT_ADD
  return all;
}

std::shared_ptr<const Task> task_of(const Subject& subject) { return make_task(subject.experiment()); }

std::vector<int64_t> whole_checkpoints(const Run& run) {
  std::vector<int64_t> steps = run.checkpoints();
  std::erase_if(steps,
                [&](int64_t step) { return !Checkpoint(run.folder(), step).is_whole(Checkpoint::Part::weights); });
  return steps;
}

std::string lacks_states(const Subject& subject) {
  return subject.final_model.architecture().state_points().empty() ? "it needs a model with hook points" : "";
}

}  // namespace abrupt::analysis
