#include "config/parts.hpp"

#include <algorithm>

#include "abrupt/core/error.hpp"
#include "core/names.hpp"
#include "model/transformer/options_json.hpp"

namespace abrupt {

std::unique_ptr<Architecture> read_architecture(Fields& fields, const Registry& registry,
                                                const Dimensions& dimensions) {
  std::string type;
  fields.choose("type", type, keys_of(registry.models));
  return registry.models.at(type)(fields, dimensions);
}

std::shared_ptr<const Architecture> make_architecture(const Experiment& experiment, const Dimensions& dimensions) {
  Fields fields(experiment.model, "model");
  return read_architecture(fields, experiment.registry, dimensions);
}

std::shared_ptr<const Architecture> make_architecture(const Experiment& experiment) {
  return make_architecture(experiment, make_task(experiment)->info().dimensions);
}

int64_t depth_of(const Experiment& experiment) {
  const std::shared_ptr<const Architecture> architecture = make_architecture(experiment);
  return architecture->weight_layout() != nullptr ? architecture->model_sizes().layers : 0;
}

bool has_length_key(const Experiment& experiment) {
  return make_architecture(experiment)->model_sizes().positions &&
         to_json(experiment).at("model").contains("positions");
}

int64_t positions_of(const Experiment& experiment) {
  const Dimensions dimensions = make_task(experiment)->info().dimensions;
  return make_architecture(experiment, dimensions)->model_sizes().positions.value_or(dimensions.positions);
}

Model make_model(const Experiment& experiment, const Compute& compute) {
  const Dimensions dimensions = make_task(experiment)->info().dimensions;
  return Model::of(make_architecture(experiment, dimensions), dimensions, compute);
}

std::vector<PlannedParameter> plan_parameters(const Experiment& experiment) {
  return make_architecture(experiment)->parameters();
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
  const Json& model = stored_config.at("model");
  if (model.contains("layers")) experiment.model["layers"] = model["layers"];
}

void fit_to_model(Task& task, const Experiment& experiment) {
  // The architecture cannot be asked: it is made for the task's dimensions, which depend on the answer.
  const Fields model(experiment.model, "model");
  const Json& type = model.peek("type");
  const Json preset = preset_choices(type.is_string() ? type.get<std::string>() : "", /*masked_language=*/false);
  task.follow_model((model.peek("causal").is_null() ? preset.value("causal", Json()) : model.peek("causal")) != false);
}

std::string task_misfit(const Experiment& trained, const Experiment& asked) {
  const Dimensions had = make_task(trained)->info().dimensions, has = make_task(asked)->info().dimensions;
  if (const int64_t positions = positions_of(trained); has.positions > positions) {
    return detail::concat("has sequences of ", has.positions, ", but the model has ", positions, " positions",
                          has_length_key(trained) ? "; train with a larger model.positions" : "");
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
