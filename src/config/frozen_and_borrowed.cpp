#include "config/frozen_and_borrowed.hpp"

#include <set>

#include "config/cadence.hpp"
#include "config/parts.hpp"
#include "core/key_error.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "model/transformer/layout.hpp"
#include "tasks/relations.hpp"

namespace abrupt {
namespace {

using Plan = std::vector<PlannedParameter>;

void check_selectors(const Fields& fields, const std::string& key, const std::vector<std::string>& selectors,
                     const Plan& plan) {
  for (const std::string& given : selectors) {
    const std::string selector = given.substr(given.starts_with('!') ? 1 : 0);
    const auto is_selected = [&](const PlannedParameter& planned) {
      return selection_of({selector}, planned.parameter).any();
    };
    if (std::ranges::any_of(plan, is_selected)) continue;
    if (const std::optional<std::string> fault = selector_fault(selector, plan)) fields.refuse(key, "but " + *fault);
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

void check_against_task(const Intervention& intervention, const Task& task) {
  const TaskInfo info = task.info();
  std::set<int64_t> lengths;
  for (const auto& [split, size] : info.splits) lengths.insert(fixed_sample(task, 0, split, 1).targets.size(1));
  if (intervention.action == Action::mean && lengths.size() > 1) {
    throw InputError("\"mean\" is taken position by position, so it needs sequences of one length");
  }
  for (const int64_t position : intervention.positions) {
    if (position < *lengths.begin()) continue;
    throw InputError("there is no position ", position, ", only 0 to ", *lengths.begin() - 1);
  }
  if (!intervention.relation.empty()) relation_named(intervention.relation, task, fixed_sample(task, 0, "held_out", 1));
}

void read_interventions(Fields& fields, Experiment& experiment, const Architecture& architecture, const Task& task) {
  Interventions& interventions = experiment.train.interventions;
  Json list = to_json(interventions);
  fields.read("interventions", list);
  try {
    interventions = naming("train", [&] { return parse_interventions(list); });
    for (size_t i = 0; i < interventions.size(); ++i) {
      naming(detail::concat("train.interventions[", i, "]"), [&] {
        check_intervention(interventions[i], architecture);
        check_against_task(interventions[i], task);
        if (interventions[i].action == Action::custom)
          custom_action(interventions[i].custom_action, experiment.registry);
      });
    }
    for (size_t i = 0; i < interventions.size(); ++i) {
      if (list[i].contains("run")) list[i]["run"] = interventions[i].run;
    }
    fields.settle("interventions", list);
  } catch (const InputError& error) {
    throw KeyError("train.interventions", error.what());
  }
}

}  // namespace

const HookFunction& custom_action(const std::string& name, const Registry& registry) {
  if (registry.actions.contains(name)) return registry.actions.at(name);
  throw InputError("there is no registered action ", name, guess_or_choices(name, keys_of(registry.actions)));
}

void read_frozen_and_borrowed(Fields& fields, Experiment& experiment, const Architecture& architecture,
                              const Task& task) {
  const Plan plan = architecture.parameters();
  read_freeze(fields, experiment.train, plan);
  read_interventions(fields, experiment, architecture, task);
  read_start_from(fields, experiment.train.start_from, plan);
}

}  // namespace abrupt
