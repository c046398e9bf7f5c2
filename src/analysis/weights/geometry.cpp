#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/special_entr.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/model/inference.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "analysis/models.hpp"
#include "analysis/weights/point_clouds.hpp"
#include "run/first_weights.hpp"
#include "run/history.hpp"
#include "run/measuring.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// The states of this many are kept, for this model and the final one.
constexpr int64_t most_positions = 8192;
/// A pass with hooks keeps megabytes for each position of a language model.
constexpr int64_t positions_a_pass = 512;

Json measurement(const char* measure, const std::string& component, std::optional<int64_t> layer, double value = 0) {
  return {{"measure", measure}, {"component", component}, {"layer", layer ? Json(*layer) : Json()}, {"value", value}};
}

/// What a pass forward and backward shows.
struct Pass {
  Model model;  ///< a copy whose parameters hold their gradients
  /// These two are by hook, and then by slice of the batch.
  std::map<std::string, std::vector<at::Tensor>> states;
  std::map<std::string, std::vector<at::Tensor>> entropies;  ///< of attention, one for each sequence
};

Pass pass_through(const Model& model, const Batch& batch) {
  const at::AutoGradMode with_gradients(true);
  Pass pass{model.clone(), {}, {}};
  for (const auto& parameter : pass.model.parameters()) parameter.value.requires_grad_(true);

  const auto keep_entropy = [&](const at::Tensor& patterns, const std::string& name) {
    pass.entropies[name].push_back(at::special_entr(patterns.detach()).sum(3).mean({1, 2}));
    return patterns;
  };
  const auto keep_state = [&](const at::Tensor& state, const std::string& name) {
    pass.states[name].push_back(state.detach());
    return state;
  };
  Hooks hooks;
  for (const auto& name : pattern_points(model)) hooks.push_back({name, keep_entropy});
  for (const auto& name : model.architecture().state_points()) hooks.push_back({name, keep_state});

  const double whole_weight = weight_of(batch);
  const int64_t count = std::max<int64_t>(1, positions_a_pass / batch.targets.size(1));
  for (int64_t first = 0; first < batch.targets.size(0); first += count) {
    const Batch slice = sequences(batch, first, first + count);
    const double share = whole_weight > 0 ? weight_of(slice) / whole_weight : 0;
    (share * mean_loss(pass.model.forward(slice.inputs(), hooks), slice)).backward();
  }
  return pass;
}

double norm_over(const std::vector<Parameter>& parameters, const std::function<at::Tensor(const Parameter&)>& tensor) {
  double squares = 0;
  for (const auto& parameter : parameters) {
    const at::Tensor values = tensor(parameter);  // a parameter that the loss does not use has no gradient
    if (values.defined()) squares += values.detach().to(at::kDouble).square().sum().item<double>();
  }
  return std::sqrt(squares);
}

void add_parameter_rows(Table& table, const Model& model, const Model& first_model) {
  std::map<std::pair<Component, std::optional<int64_t>>, std::vector<Parameter>> groups;
  for (const auto& parameter : model.parameters()) groups[{parameter.component, parameter.layer}].push_back(parameter);

  const auto movement = [&](const Parameter& parameter) {
    return parameter.value.detach() - first_model.parameter(parameter.name).value.to(parameter.value.device());
  };
  for (const auto& group : groups) {
    const auto add = [&](const char* measure, double value) {
      const auto& [component, layer] = group.first;
      table.push_back(measurement(measure, component_names()[static_cast<size_t>(component)], layer, value));
    };
    const auto& parameters = group.second;
    add("weight_norm", norm_over(parameters, &Parameter::value));
    add("distance_moved", norm_over(parameters, movement));
    add("gradient_norm", norm_over(parameters, [](const Parameter& parameter) { return parameter.value.grad(); }));

    double ranks = 0;
    int matrices = 0;
    for (const auto& parameter : parameters) {
      if (parameter.value.dim() != 2 || parameter.name == "type_embed.weight") continue;
      ranks += effective_rank(parameter.value);
      ++matrices;
    }
    if (matrices > 0) add("effective_rank", ranks / matrices);
  }
}

Measure prepare_geometry(const Model& first_model, const Model& final_model, const Batch& batch) {
  require_same_shape(first_model, final_model);
  const auto sample = sequences(batch, 0, std::max<int64_t>(1, most_positions / batch.targets.size(1)));
  const auto hooks = final_model.architecture().state_points();
  return [=, final_states = record(final_model, sample.inputs(), hooks)](const Model& model) {
    require_same_shape(model, first_model);
    const auto pass = pass_through(model, sample);
    Table table;
    add_parameter_rows(table, pass.model, first_model);
    const auto patterns = pattern_points(model);
    for (int64_t layer = 0; layer < std::ssize(patterns); ++layer) {
      table.push_back(measurement("attention_entropy", "attention", layer));
      add_mean(table.back(), "value", at::cat(pass.entropies.at(patterns[layer])));
    }
    for (int64_t depth = 0; depth < std::ssize(hooks); ++depth) {
      const auto& hook = hooks[depth];
      const double cka = linear_cka(at::cat(pass.states.at(hook)).flatten(0, 1), final_states.at(hook).flatten(0, 1));
      table.push_back(measurement("cka", "residual", depth > 0 ? std::optional(depth - 1) : std::nullopt, cka));
    }
    return table;
  };
}

}  // namespace

Table geometry(const Model& model, const Model& first_model, const Model& final_model, const Batch& batch) {
  return prepare_geometry(first_model, final_model, batch)({model});
}

Analysis geometry_analysis() {
  const auto prepare = [](const Subject& subject) {
    if (subject.run.origin() == Origin::recorded)
      return prepare_geometry(subject.model_at(subject.run.checkpoints().front()), subject.final_model, subject.data());
    Model first_model = make_model(history_of(subject.run).front().experiment, subject.final_model.compute());
    FirstWeights(subject.run).fill(first_model);  // the checkpoint of step 0 may be gone
    return prepare_geometry(at_final_depth(subject.run, first_model), subject.final_model, subject.data());
  };
  const auto why_not_applicable = [](const Subject& subject) -> std::string {
    return subject.run.origin() == Origin::quantized ? "it needs the weights that training began with" : "";
  };
  return {.prepare = prepare,
          .uses_final_model = true,
          .why_not_applicable = why_not_applicable,
          .operations = forward_passes(32)};
}

}  // namespace abrupt::analysis
