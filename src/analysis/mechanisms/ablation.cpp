#include <ATen/TensorOperators.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/columns.hpp"
#include "analysis/mechanisms/heads.hpp"
#include "analysis/models.hpp"

namespace abrupt::analysis {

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
    const auto losses = add_metrics(row, model, batch, interventions, cache.below(first_layer));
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
  return {.prepare = prepare, .options = kind_options(), .why_not_applicable = lacks_heads};
}

}  // namespace abrupt::analysis
