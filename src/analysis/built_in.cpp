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

std::string lacks_states(const Subject& subject) {
  return subject.final_model.architecture().state_points().empty() ? "it needs a model with hook points" : "";
}

}  // namespace abrupt::analysis
