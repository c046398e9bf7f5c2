#include "experiment/parts.hpp"

#include <algorithm>

namespace abrupt {

Optimizer make_optimizer(const Experiment& experiment) {
  Fields fields(experiment.optimizer, "optimizer");
  return {fields, experiment.registry.rules};
}

bool is_frozen(const Parameter& parameter, const TrainOptions& train) {
  return std::ranges::any_of(train.freeze, [&](const std::string& selector) { return parameter.matches(selector); });
}

std::vector<std::string> other_evaluated_splits(const TaskInfo& info) {
  std::vector<std::string> names;
  for (const auto& [name, size] : info.splits) {
    if (name != "held_out" && (name != "train" || size)) names.push_back(name);
  }
  return names;
}

}  // namespace abrupt
