// Interventions as data. intervention_hooks.cpp carries them out.

#include "abrupt/model/interventions.hpp"

#include <filesystem>

#include "abrupt/core/fields.hpp"

namespace abrupt {
namespace {

void read_action(Fields& fields, Intervention& intervention) {
  const Json& given = fields.peek("action");
  if (given.is_string() ? given.get<std::string>().find('.') != std::string::npos
                        : intervention.action == Action::custom) {
    intervention.action = Action::custom;
    fields.read("action", intervention.custom_action);
    return;
  }
  fields.choose("action", intervention.action,
                {"zero", "mean", "scale", "uniform", "bias", "clamp", "forbid", "graft"});
}

void read_intervention(Fields& fields, Intervention& intervention) {
  using enum Action;
  fields.read("hook", intervention.hook);
  read_action(fields, intervention);
  const Action action = intervention.action;
  if (action == scale) fields.read("factor", intervention.factor);
  if (action == bias || action == clamp || action == forbid) fields.read("relation", intervention.relation);
  if (action == bias) fields.read("amount", intervention.amount, between(-1e6, 1e6));
  if (action == graft) {
    fields.read("run", intervention.run);
    fields.read("step", intervention.step, at_least(0));
  }
  fields.read("heads", intervention.heads, at_least(0));
  fields.read("positions", intervention.positions, at_least(0));
  fields.read("from_step", intervention.from_step, at_least(0));
  fields.read("until_step", intervention.until_step, above(static_cast<double>(intervention.from_step)));
  fields.read("fade", intervention.fade);
  if (intervention.fade && !intervention.until_step) fields.refuse("fade", "which needs an until_step to fade towards");
}

}  // namespace

Intervention zero(std::string hook, std::vector<int64_t> heads) {
  return {.hook = std::move(hook), .action = Action::zero, .heads = std::move(heads)};
}

Intervention mean(std::string hook, std::vector<int64_t> heads) {
  return {.hook = std::move(hook), .action = Action::mean, .heads = std::move(heads)};
}

Intervention scale(std::string hook, double factor, std::vector<int64_t> heads) {
  return {.hook = std::move(hook), .action = Action::scale, .factor = factor, .heads = std::move(heads)};
}

Intervention uniform(std::string hook, std::vector<int64_t> heads) {
  return {.hook = std::move(hook), .action = Action::uniform, .heads = std::move(heads)};
}

Interventions parse_interventions(const Json& list) {
  if (!list.is_array()) throw InputError("interventions must be a list, not ", list.type_name());
  Interventions interventions;
  for (const Json& given : list) {
    Fields fields(given, detail::concat("interventions[", interventions.size(), "]"));
    read_intervention(fields, interventions.emplace_back());
    const Json whole = fields.finish();
    // A run that holds a graft must find its donor from any working directory.
    if (std::string& run = interventions.back().run; !run.empty())
      run = std::filesystem::absolute(run).lexically_normal();
    for (const char* key : {"hook", "action", "factor", "relation", "amount", "run", "step"}) {
      if (whole.contains(key) && !given.contains(key)) throw InputError(fields.path_of(key), " is missing");
    }
    for (const char* key : {"heads", "positions"}) {
      if (given.contains(key) && given[key].empty()) fields.refuse(key, "which selects nothing; leave it out for all");
    }
  }
  return interventions;
}

Json to_json(const Interventions& interventions) {
  Json list = Json::array();
  for (Intervention intervention : interventions) {
    Fields fields;
    read_intervention(fields, intervention);
    list.push_back(fields.finish());
    for (const char* key : {"heads", "positions", "until_step"}) {
      if (list.back()[key].empty()) list.back().erase(key);
    }
    if (intervention.from_step == 0) list.back().erase("from_step");
    if (!intervention.fade) list.back().erase("fade");
  }
  return list;
}

Interventions in_force(Interventions interventions, int64_t step) {
  std::erase_if(interventions, [&](const Intervention& one) {
    return step < one.from_step || step >= one.until_step.value_or(INT64_MAX);
  });
  for (Intervention& one : interventions) {
    const int64_t end = one.until_step.value_or(INT64_MAX);
    if (one.fade) one.strength = static_cast<double>(end - step) / static_cast<double>(end - one.from_step);
  }
  return interventions;
}

}  // namespace abrupt
