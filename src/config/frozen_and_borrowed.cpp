#include "config/frozen_and_borrowed.hpp"

#include <set>

#include "abrupt/model/inference.hpp"
#include "config/cadence.hpp"
#include "config/parts.hpp"
#include "core/key_error.hpp"
#include "core/names.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {
namespace {

using Plan = std::vector<PlannedParameter>;

void check_selectors(const Fields& fields, const std::string& key, const std::vector<std::string>& selectors,
                     const Plan& plan) {
  for (const std::string& given : selectors) {
    const std::optional<std::string> fault = selector_fault(given.substr(given.starts_with('!') ? 1 : 0), plan);
    if (fault) fields.refuse(key, "but " + *fault);
  }
}

void read_freeze(Fields& fields, TrainOptions& train, const Plan& plan) {
  fields.read("freeze", train.freeze);
  check_selectors(fields, "freeze", train.freeze, plan);
  if (std::ranges::all_of(plan, [&](const auto& planned) { return is_frozen(planned.parameter, train); })) {
    fields.refuse("freeze", "which leaves nothing to train");
  }
}

void read_start_from(Fields& fields, std::optional<StartFrom>& start, const Plan& plan) {
  if (!start && fields.peek("start_from").is_null()) {
    Json none;
    fields.read("start_from", none);
    return;
  }
  if (!start) start.emplace();
  fields.nest("start_from", [&, &from = *start](Fields& inner) {
    inner.read("run", from.run);
    inner.read("step", from.step, between(0, most_steps));
    Json none;
    if (from.components || !inner.peek("components").is_null()) {
      inner.read("components", from.components ? *from.components : from.components.emplace());
    } else {
      inner.read("components", none);
    }
    inner.finish();  // a misspelt key is the likelier cause of a missing one
    if (from.run.empty()) inner.refuse("run", "but must be the path of a run folder");
    if (from.components) check_selectors(inner, "components", *from.components, plan);
  });
}

/// Tries an intervention on one example. A transformer stands in with its hooks and heads but next to no width, and
/// gets one position.
void check_intervention(Intervention intervention, Experiment stand_in, const Task& task) {
  const TaskInfo info = task.info();
  std::set<int64_t> lengths;
  for (const auto& [split, size] : info.splits) lengths.insert(fixed_sample(task, 0, split, 1).targets.size(1));
  if (intervention.action == Action::mean && lengths.size() > 1) {
    throw InputError("\"mean\" is taken position by position, so it needs sequences of one length");
  }
  for (const int64_t position : std::exchange(intervention.positions, {})) {
    if (position < *lengths.begin()) continue;
    throw InputError("there is no position ", position, ", only 0 to ", *lengths.begin() - 1);
  }
  Inputs inputs = fixed_sample(task, 0, "held_out", 1).inputs();
  if (ModelOptions& options = stand_in.model; stand_in.own_model.is_null()) {
    options.mlp_width = options.width = 2 * options.block.heads;
    options.block.rotary_fraction = 1;  // a share of so narrow a head would hold no pair
    inputs =
        Inputs(inputs.tokens, inputs.features).map([](const at::Tensor& tensor) { return tensor.narrow(1, 0, 1); });
  }
  const Model model =
      Model::of(make_architecture(stand_in, info.dimensions), info.dimensions, {.kernels = Kernels::reference});
  predict(model, inputs, to_hooks({intervention}, model, inputs));
}

void read_interventions(Fields& fields, Experiment& experiment, const Task& task) {
  Interventions& interventions = experiment.train.interventions;
  Json list = to_json(interventions);
  fields.read("interventions", list);
  try {
    interventions = naming("train", [&] { return parse_interventions(list); });
    for (size_t i = 0; i < interventions.size(); ++i) {
      naming(detail::concat("train.interventions[", i, "]"),
             [&] { check_intervention(interventions[i], experiment, task); });
    }
  } catch (const InputError& error) {
    throw KeyError("train.interventions", error.what());
  }
}

}  // namespace

void read_frozen_and_borrowed(Fields& fields, Experiment& experiment, const Plan& plan, const Task& task) {
  read_freeze(fields, experiment.train, plan);
  read_interventions(fields, experiment, task);
  read_start_from(fields, experiment.train.start_from, plan);
}

}  // namespace abrupt
