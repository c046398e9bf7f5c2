#include "experiment/parts.hpp"

#include <algorithm>

#include "abrupt/core/error.hpp"
#include "model/presets.hpp"
#include "tasks/text.hpp"

namespace abrupt {

Optimizer make_optimizer(const Experiment& experiment) {
  Fields fields(experiment.optimizer, "optimizer");
  return {fields, experiment.registry.rules, experiment.model.layers};
}

void fit_to_model(Task& task, const ModelOptions& model, const Json& changes) {
  auto* text = dynamic_cast<Text*>(&task);
  if (text == nullptr) return;
  Fields fields(changes.is_null() ? Json::object() : changes, "model");
  std::string type = model.type;
  fields.choose("type", type, preset_names());
  bool causal = with_preset(model, type, {}).block.causal;
  fields.read("causal", causal);
  text->follow_model(causal);
}

bool selects(const std::vector<std::string>& selectors, const Parameter& parameter) {
  bool selected = !selectors.empty() && selectors.front().starts_with('!');
  for (const std::string& selector : selectors) {
    const bool excepts = selector.starts_with('!');
    if (parameter.matches(selector.substr(excepts ? 1 : 0))) selected = !excepts;
  }
  return selected;
}

bool is_frozen(const Parameter& parameter, const TrainOptions& train) { return selects(train.freeze, parameter); }

std::vector<std::string> other_evaluated_splits(const TaskInfo& info) {
  std::vector<std::string> names;
  for (const auto& [name, size] : info.splits) {
    if (name != "held_out" && (name != "train" || size)) names.push_back(name);
  }
  return names;
}

std::string first_difference(const Experiment& left, const std::string& left_place, const Experiment& right,
                             const std::string& right_place) {
  const Json one = to_json(left), other = to_json(right);
  const Json changes = Json::diff(one, other);
  if (changes.empty()) return "";
  std::string path = changes.front().at("path");
  if (path.ends_with("/-")) path.resize(path.size() - 2);  // a list that has grown
  const Json::json_pointer pointer(path);
  std::ranges::replace(path, '/', '.');
  return detail::concat(path.substr(1), " is ", one.value(pointer, Json()), " ", left_place, " and ",
                        other.value(pointer, Json()), " ", right_place);
}

}  // namespace abrupt
