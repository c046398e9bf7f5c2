#include "model/intervened.hpp"

#include <algorithm>

namespace abrupt {
namespace {

bool can_zero_queries(const Model& model, const Interventions& interventions) {
  // In bf16 the tuned path rounds otherwise than the one on which such a run was trained.
  if (model.architecture().weight_layout() == nullptr || model.compute().precision != Precision::fp32) return false;
  if (!model.permanent_hooks().empty()) return false;  // they may edit the scores or the pattern after the queries
  const BlockForm& form = model.options().block;
  const auto flattens_heads = [&](const Intervention& one) {
    return one.action == Action::uniform && one.positions.empty() &&
           std::ranges::all_of(one.heads, [&](int64_t head) { return head >= 0 && head < form.heads; });
  };
  return form.query_key_norm == QueryKeyNorm::none && std::ranges::all_of(interventions, flattens_heads);
}

}  // namespace

Intervened intervened(const Model& model, const Interventions& interventions, const Inputs& sample) {
  Hooks hooks = to_hooks(interventions, model, sample);
  if (hooks.empty() || !can_zero_queries(model, interventions)) return {model, std::move(hooks)};
  Weights changed;
  for (const Intervention& intervention : interventions) {
    for (const std::string& point : model.hook_names(intervention.hook)) {
      for (const Parameter& parameter : model.parameters()) {
        if (!parameter.name.starts_with(point.substr(0, point.rfind('.')) + ".query.")) continue;
        const at::Tensor& value = changed.try_emplace(parameter.name, parameter.value.detach().clone()).first->second;
        if (intervention.heads.empty()) value.zero_();
        for (const int64_t head : intervention.heads) value.view({model.options().block.heads, -1})[head].zero_();
      }
    }
  }
  return {model.with_weights(changed), {}};
}

}  // namespace abrupt
