#include <ATen/TensorOperators.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/columns.hpp"
#include "analysis/heads.hpp"
#include "analysis/models.hpp"
#include "core/names.hpp"
#include "model/layout.hpp"

namespace abrupt::analysis {
namespace {

/// A head whose queries are zero attends uniformly, and so needs no hook, which would take its block off the tuned
/// path. In bf16 that path rounds otherwise than `eval` does under the hook.
bool can_zero_queries(const Model& model) {
  return model.is_transformer() && model.options().block.query_key_norm == QueryKeyNorm::none &&
         model.compute().precision == Precision::fp32;
}

Model with_zero_queries(const Model& model, const Interventions& uniform_heads) {
  Weights changed;
  for (const Parameter& parameter : model.parameters()) {
    if (!parameter.matches("*.attn.query.*")) continue;
    for (const Intervention& intervention : uniform_heads) {
      if (!fits(intervention.hook, block_prefix(parameter.layer.value_or(0)) + "attn.hook_pattern")) continue;
      const at::Tensor& value = changed[parameter.name] = parameter.value.detach().clone();
      if (intervention.heads.empty()) value.zero_();
      for (const int64_t head : intervention.heads) value.view({model.options().block.heads, -1})[head].zero_();
    }
  }
  return model.with_weights(changed);
}

}  // namespace

Table ablate_heads(const Model& model, const Batch& batch, const RelationsOf& relations) {
  const auto points = pattern_points(model);
  Table table;
  const LayerCache cache(model, batch.inputs());
  at::Tensor intact_losses;
  const auto ablate = [&](const std::string& scope, const Json& labels, int64_t first_layer,
                          const Interventions& interventions) {
    Json row = {{"scope", scope}};
    for (const char* label : {"layer", "head", "kind"}) row[label] = labels.value(label, Json());
    row["interventions"] = to_json(interventions);
    const CachedState& start = cache.below(first_layer);
    const auto losses = can_zero_queries(model)
                            ? add_metrics(row, with_zero_queries(model, interventions), batch, {}, start)
                            : add_metrics(row, model, batch, interventions, start);
    if (interventions.empty()) intact_losses = losses;
    add_like_loss(row, "damage", losses - intact_losses, batch);
    table.push_back(std::move(row));
  };

  ablate("none", Json::object(), std::ssize(points), {});
  ablate("all", Json::object(), 0, {uniform("blocks.*.attn.hook_pattern")});
  for (int64_t layer = 0; layer < std::ssize(points); ++layer) {
    ablate("layer", {{"layer", layer}}, layer, {uniform(points[layer])});
  }

  std::map<std::string, std::map<int64_t, std::vector<int64_t>>> kinds;  // the heads of each kind, by layer
  for (const auto& head : describe_heads(model, batch, relations)) {
    const auto layer = head["layer"].get<int64_t>();
    const auto index = head["head"].get<int64_t>();
    ablate("head", head, layer, {uniform(points[layer], {index})});
    kinds[head["kind"].get<std::string>()][layer].push_back(index);
  }
  for (const auto& [kind, layers] : kinds) {
    Interventions interventions;
    for (const auto& [layer, heads] : layers) interventions.push_back(uniform(points[layer], heads));
    ablate("kind", {{"kind", kind}}, layers.begin()->first, interventions);
  }
  return table;
}

Analysis ablation_analysis() {
  const auto prepare = [](const Subject& subject) {
    return with(ablate_heads, subject.data(), relations_of(task_of(subject)));
  };
  return {.prepare = prepare, .run_objection = lacks_heads};
}

}  // namespace abrupt::analysis
