#include <ATen/TensorOperators.h>

#include <map>
#include <string>
#include <vector>

#include "abrupt/analysis/analyses.hpp"
#include "analysis/columns.hpp"
#include "analysis/heads.hpp"
#include "analysis/states.hpp"

namespace abrupt::analysis {
namespace {

Intervention flatten_heads(int64_t layer, std::vector<int64_t> heads = {}) {
  return uniform(block_hook(layer, "attn.hook_pattern"), std::move(heads));
}

}  // namespace

Table ablation(const Transformer& model, const Batch& batch, std::optional<int64_t> columns) {
  Table table;
  at::Tensor intact_losses;
  const auto ablate = [&](const std::string& scope, const Json& labels, const Interventions& interventions) {
    Json row = {{"scope", scope}};
    for (const char* label : {"layer", "head", "kind"}) row[label] = labels.value(label, Json());
    row["interventions"] = to_json(interventions);
    const auto losses = add_metrics(row, model, batch, interventions);
    if (interventions.empty()) intact_losses = losses;
    add_like_loss(row, "damage", losses - intact_losses, batch);
    table.push_back(std::move(row));
  };

  ablate("none", Json::object(), {});
  ablate("all", Json::object(), {uniform("blocks.*.attn.hook_pattern")});
  for (int64_t layer = 0; layer < model.options().layers; ++layer) {
    ablate("layer", {{"layer", layer}}, {flatten_heads(layer)});
  }

  std::map<std::string, std::map<int64_t, std::vector<int64_t>>> kinds;  // the heads of each kind, by layer
  for (const auto& head : describe_heads(model, batch, columns)) {
    const auto layer = head["layer"].get<int64_t>();
    const auto index = head["head"].get<int64_t>();
    ablate("head", head, {flatten_heads(layer, {index})});
    kinds[head["kind"].get<std::string>()][layer].push_back(index);
  }
  for (const auto& [kind, layers] : kinds) {
    Interventions interventions;
    for (const auto& [layer, heads] : layers) interventions.push_back(flatten_heads(layer, heads));
    ablate("kind", {{"kind", kind}}, interventions);
  }
  return table;
}

}  // namespace abrupt::analysis
