#include "config/parts.hpp"

#include <algorithm>

#include "abrupt/core/error.hpp"
#include "core/names.hpp"
#include "model/transformer/presets.hpp"
#include "model/transformer/transformer.hpp"

namespace abrupt {

std::shared_ptr<const Architecture> make_architecture(const Experiment& experiment, const Dimensions& dimensions) {
  if (experiment.own_model.is_null()) return std::make_shared<TransformerArchitecture>(experiment.model, dimensions);
  Fields fields(experiment.own_model, "model");
  std::string type;
  fields.choose("type", type, keys_of(experiment.registry.models));
  return experiment.registry.models.at(type)(fields, dimensions);
}

Model make_model(const Experiment& experiment, const Compute& compute) {
  const Dimensions dimensions = make_task(experiment)->info().dimensions;
  return Model::of(make_architecture(experiment, dimensions), dimensions, compute);
}

std::vector<PlannedParameter> plan_parameters(const Experiment& experiment) {
  return make_architecture(experiment, make_task(experiment)->info().dimensions)->parameters();
}

Optimizer make_optimizer(const Experiment& experiment) {
  int64_t layers = 1;
  for (const auto& planned : plan_parameters(experiment))
    layers = std::max(layers, planned.parameter.layer.value_or(0) + 1);
  Fields fields(experiment.optimizer, "optimizer");
  return {fields, experiment.registry.rules, layers};
}

std::string training_kernels(const Experiment& experiment, const Compute& compute) {
  const std::unique_ptr<Task> task = make_task(experiment);
  return make_architecture(experiment, task->info().dimensions)->training_kernels(compute, task->has_attention_mask());
}

void take_depth_from(const Json& stored_config, Experiment& experiment) {
  if (experiment.own_model.is_null()) experiment.model.layers = stored_config.at("model").at("layers");
}

void fit_to_model(Task& task, const Experiment& experiment, const Json& changes) {
  bool causal = true;
  if (experiment.own_model.is_null()) {
    Fields fields(changes.is_null() ? Json::object() : changes, "model");
    std::string type = experiment.model.type;
    fields.choose("type", type, preset_names());
    causal = with_preset(experiment.model, type, {}).block.causal;
    fields.read("causal", causal);
  } else {
    causal = experiment.own_model.value("causal", Json()) != false;
  }
  task.follow_model(causal);
}

std::string task_misfit(const Experiment& trained, const Experiment& asked) {
  const Dimensions had = make_task(trained)->info().dimensions, has = make_task(asked)->info().dimensions;
  const bool is_transformer = trained.own_model.is_null();
  if (const int64_t positions = trained.model.positions.value_or(had.positions); has.positions > positions) {
    return detail::concat("has sequences of ", has.positions, ", but the model has ", positions, " positions",
                          is_transformer ? "; train with a larger model.positions" : "");
  }
  if (has.vocabulary != had.vocabulary || has.outputs != had.outputs) {
    return detail::concat("has ", has.vocabulary, " tokens and ", has.outputs, " outputs, but the model has ",
                          had.vocabulary, " and ", had.outputs);
  }
  if (has.features != had.features)
    return detail::concat("has ", has.features, " features, but the model has ", had.features);
  return "";
}

bool gives_help(const Interventions& interventions) {
  return std::ranges::any_of(interventions, [](const Intervention& one) {
    return one.action == Action::bias || one.action == Action::clamp || one.action == Action::graft;
  });
}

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
