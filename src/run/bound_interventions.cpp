#include "abrupt/run/bound_interventions.hpp"

#include "abrupt/model/inference.hpp"
#include "abrupt/run/run.hpp"
#include "config/frozen_and_borrowed.hpp"
#include "core/names.hpp"
#include "tasks/relations.hpp"

namespace abrupt {
namespace {

HookFunction activation_of_donor(const Intervention& graft, const Registry& registry, const Compute& compute) {
  const Model donor = naming("the donor of a graft", [&] {
    Model model = Run(graft.run, registry).model_at(graft.step, compute);
    model.hook_names(graft.hook);  // which refuses a point that it lacks
    return model;
  });
  return [donor](const at::Tensor& /*own*/, const HookPoint& point) {
    Inputs inputs = point.inputs;
    inputs.training.reset();
    return record(donor, inputs, {point.name}).at(point.name);
  };
}

}  // namespace

Interventions bound(Interventions interventions, const Experiment& experiment, const Compute& compute) {
  std::shared_ptr<const Task> task;
  for (Intervention& one : interventions) {
    if (one.action == Action::graft) one.replacement = activation_of_donor(one, experiment.registry, compute);
    if (one.action == Action::custom) one.replacement = custom_action(one.custom_action, experiment.registry);
    if (one.relation.empty()) continue;
    if (!task) task = make_task(experiment);
    one.related_keys = related_keys(one.relation, task);
  }
  return interventions;
}

}  // namespace abrupt
