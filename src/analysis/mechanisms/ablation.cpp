#include <ATen/TensorOperators.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/columns.hpp"
#include "analysis/findings.hpp"
#include "analysis/mechanisms/heads.hpp"
#include "analysis/models.hpp"
#include "model/hook_points.hpp"

namespace abrupt::analysis {

namespace {

constexpr const char* no_heads =
    "needs a model with the hook points blocks.L.attn.hook_pattern or hook_z; for a PyTorch module, declare "
    "output_projections and heads in register_model";

/// A head is ablated by making its attention flat or, in a model that shows no patterns, by putting its mean output in
/// the place of its output.
std::vector<std::string> ablated_points(const Model& model) {
  std::vector<std::string> patterns = pattern_points(model);
  if (!patterns.empty() || model.architecture().model_sizes().heads == 0) return patterns;
  return points_in_blocks(model.architecture(), "attn.hook_z");
}

Intervention ablation_at(const std::string& point, const std::vector<int64_t>& heads = {}) {
  return point.ends_with("hook_z") ? mean(point, heads) : uniform(point, heads);
}

Table heads_without_kinds(int64_t layers, int64_t heads) {
  Table table;
  for (int64_t index = 0; index < layers * heads; ++index)
    table.push_back({{"layer", index / heads}, {"head", index % heads}, {"kind", "other"}});
  return table;
}

Json ablation_findings(const Subject& subject, const Table& rows) {
  const std::string group = watched_group(subject), column = column_of("damage", group);
  const auto most_needed = [&](int64_t step) {
    return std::ranges::max(rows_at(rows, step), {}, [&](const Json& row) {
      return row.at("scope") == "head" ? number_in(row, column) : -1e300;
    });
  };
  const Sides sides = sides_of_drop(subject, rows);
  const Json head = most_needed(sides.after);
  const double damage = number_in(head, column), error = number_in(head, column + "_se");
  if (damage <= 2 * error)
    return {{"sentences",
             {detail::concat("At step ", sides.after, " no single head's ablation clearly raises the ",
                             loss_in_words(group), ".")}}};
  std::string sentence =
      detail::concat("At step ", sides.after, " the model depends most on ",
                     head_in_words(head.at("layer"), head.at("head"), head.at("kind")), ": ablating it raises the ",
                     loss_in_words(group), " by ", brief_number(damage), ".");
  if (sides.before)
    sentence += detail::concat(" At step ", *sides.before, ", before the drop, the largest such rise was ",
                               brief_number(number_in(most_needed(*sides.before), column)), ".");
  return {{"sentences", {sentence}}};
}

}  // namespace

Table ablate_heads(const Model& model, const Batch& batch, const RelationsOf& relations) {
  const auto points = ablated_points(model);
  if (points.empty()) throw InputError("ablation ", no_heads);
  const bool has_patterns = !pattern_points(model).empty();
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
  ablate("all", Json::object(), 0, {ablation_at(has_patterns ? "blocks.*.attn.hook_pattern" : "blocks.*.attn.hook_z")});
  for (int64_t layer = 0; layer < std::ssize(points); ++layer) {
    ablate("layer", {{"layer", layer}}, layer, {ablation_at(points[layer])});
  }

  std::map<std::string, std::map<int64_t, std::vector<int64_t>>> kinds;  // the heads of each kind, by layer
  for (const auto& head : has_patterns
                              ? describe_heads(model, batch, relations)
                              : heads_without_kinds(std::ssize(points), model.architecture().model_sizes().heads)) {
    const auto layer = head["layer"].get<int64_t>();
    const auto index = head["head"].get<int64_t>();
    ablate("head", head, layer, {ablation_at(points[layer], {index})});
    kinds[head["kind"].get<std::string>()][layer].push_back(index);
  }
  for (const auto& [kind, layers] : kinds) {
    Interventions interventions;
    for (const auto& [layer, heads] : layers) interventions.push_back(ablation_at(points[layer], heads));
    ablate("kind", {{"kind", kind}}, layers.begin()->first, interventions);
  }
  return table;
}

Analysis ablation_analysis() {
  const auto prepare = [](const Subject& subject) {
    return with(ablate_heads, subject.data(), relations_of(task_of(subject)));
  };
  const auto why_not_applicable = [](const Subject& subject) {
    return ablated_points(subject.final_model).empty() ? std::string("it ") + no_heads : "";
  };
  const auto operations = [](const Subject& subject) {
    const ModelSizes sizes = subject.final_model.architecture().model_sizes();
    return forward_passes(static_cast<double>(sizes.layers * (sizes.heads + 1) + 8))(subject);
  };
  return {.prepare = prepare,
          .options = kind_options(),
          .why_not_applicable = why_not_applicable,
          .operations = operations,
          .findings = ablation_findings};
}

}  // namespace abrupt::analysis
