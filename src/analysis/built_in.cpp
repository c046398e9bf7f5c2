#include "analysis/built_in.hpp"
#include "analysis/figures.hpp"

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
  ABRUPT_ADD(baseline);
  ABRUPT_ADD(copying);
  ABRUPT_ADD(embeddings);
  ABRUPT_ADD(floors);
  ABRUPT_ADD(generalization);
  ABRUPT_ADD(geometry);
  ABRUPT_ADD(patching);
  ABRUPT_ADD(probes);
  ABRUPT_ADD(transplant);
#undef ABRUPT_ADD
  return all;
}

std::shared_ptr<const Task> task_of(const Subject& subject) { return make_task(subject.experiment()); }

}  // namespace abrupt::analysis
