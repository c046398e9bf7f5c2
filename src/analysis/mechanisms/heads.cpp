#include "analysis/mechanisms/heads.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/columns.hpp"
#include "analysis/models.hpp"
#include "model/attention_mask.hpp"
#include "signals/objective.hpp"
#include "signals/signatures.hpp"
#include "tasks/batches.hpp"
#include "tasks/relations.hpp"

namespace abrupt::analysis {
namespace {

constexpr int64_t largest_pattern = 128;
// A group can hold most keys, and then a slight preference is already a large excess.
constexpr double least_excess_of_position = 0.25;
constexpr double least_excess_of_group = 0.5;

/// From patterns [batch or 1, head, query, key] to the mean query's scores, [batch, head, relation].
at::Tensor relation_scores(const at::Tensor& patterns, const Relations& relations, int64_t size) {
  const int64_t length = patterns.size(3);
  const auto scored = patterns.slice(2, relations.first_query).flatten(2);
  std::vector<at::Tensor> scores;
  for (const Relation& relation : relations.kinds) {
    check_relation(relation, size, length);
    const auto keys = relation.holds.to(scored.options()).expand({-1, length, length}).slice(1, relations.first_query);
    scores.push_back(scored.matmul(keys.flatten(1).unsqueeze(2)).expand({size, -1, -1}));
  }
  return at::cat(scores, 2) / (length - relations.first_query);
}

/// The name whose score is furthest from chance towards 1, if it has gone at least that share of the way.
std::optional<std::string> strongest(const Json& row, std::span<const std::string> names, double least_excess) {
  std::optional<std::string> best;
  for (const auto& name : names) {
    const double chance = row[name + "_chance"];
    if (chance > 1 - 1e-5) continue;  // every key is of this kind
    const double excess = (row[name].get<double>() - chance) / (1 - chance);
    if (excess >= least_excess) {
      best = name;
      least_excess = excess;
    }
  }
  return best;
}

/// `signatures` holds the head's scores under the `signature_names`. The task's own relations come first, as a head
/// that looks a fixed distance back can also score on repeated tokens.
std::string kind_of(const Json& row, const Relations& relations, const Json& signatures,
                    std::span<const std::string> signature_names) {
  std::vector<std::string> by_position, groups;  // a relation that is the same for all queries is a group of keys
  for (const auto& [name, holds] : relations.kinds) (holds.size(1) == 1 ? groups : by_position).push_back(name);
  const std::optional<std::string> own = strongest(row, by_position, least_excess_of_position);
  const std::optional<std::string> signature = strongest(signatures, signature_names, least_excess_of_position);
  if (!signature) return own.value_or(strongest(row, groups, least_excess_of_group).value_or("other"));
  if (*signature == "previous_token") return own.value_or("previous");
  // A head that matches tokens rests on its own position wherever it finds no match.
  return own && *own != "itself" ? *own : *signature;
}

}  // namespace

RelationsOf relations_of(const std::shared_ptr<const Task>& task) {
  return [task](const Batch& batch) { return task->relations(batch); };
}

Batch signature_sample(const Batch& batch) { return signals::first_examples(batch, 256, 16384); }

std::string lacks_heads(const Subject& subject) {
  return pattern_points(subject.final_model).empty()
             ? "it needs a model with the hook points blocks.L.attn.hook_pattern, which a PyTorch module has if one "
               "softmax, scaled_dot_product_attention or nn.MultiheadAttention computes all heads of a layer"
             : "";
}

Table score_relations(const Model& model, const Batch& batch, const RelationsOf& relations_in) {
  const at::NoGradGuard no_gradients;
  struct Seen {
    std::vector<at::Tensor> scores;  // a slice each
    at::Tensor pattern_sum;          // [head, query, key]
  };
  std::map<std::string, Seen> seen;
  std::vector<at::Tensor> of_flat_pattern;
  Relations relations;
  for (const auto& slice : batch_slices(model, batch)) {
    relations = relations_in(slice);
    const int64_t size = slice.targets.size(0);
    const auto look = [&](const at::Tensor& patterns, const std::string& name) {
      auto& [scores, pattern_sum] = seen[name];
      scores.push_back(relation_scores(patterns, relations, size));
      const auto sum = patterns.slice(2, 0, largest_pattern).slice(3, 0, largest_pattern).sum(0);
      pattern_sum = pattern_sum.defined() ? pattern_sum + sum : sum;
      return patterns;
    };
    model.forward(slice.inputs(), {{"blocks.*.attn.hook_pattern", look}});
    const auto visible =
        visible_keys(slice.attention_mask, reach_of(model), slice.targets.size(1), model.compute().device);
    of_flat_pattern.push_back(relation_scores(flat_pattern(visible), relations, size));
  }
  const auto chance = at::cat(of_flat_pattern).mean(at::IntArrayRef{0, 1}).cpu();

  Table table;
  const auto points = pattern_points(model);
  for (size_t layer = 0; layer < points.size(); ++layer) {
    const auto& [slice_scores, pattern_sum] = seen.at(points[layer]);
    const auto scores = at::cat(slice_scores).cpu().permute({1, 2, 0});  // [head, relation, batch]
    for (int64_t head = 0; head < scores.size(0); ++head) {
      Json row = {{"layer", layer}, {"head", head}, {"kind", nullptr}};
      for (int64_t relation = 0; relation < scores.size(1); ++relation) {
        add_mean(row, relations.kinds[relation].name, scores[head][relation]);
        row[relations.kinds[relation].name + "_chance"] = chance[relation].item<double>();
      }
      row["pattern"] = rounded(pattern_sum[head] / scores.size(2), 3);
      table.push_back(std::move(row));
    }
  }
  return table;
}

Table describe_heads(const Model& model, const Batch& batch, const RelationsOf& relations_in) {
  Table table = score_relations(model, batch, relations_in);
  const Relations relations = relations_in(sequences(batch, 0, 1));
  const std::vector<signals::Samples> layers = signals::head_scores(model, signature_sample(batch));
  for (Json& row : table) {
    Json signatures = Json::object();
    std::vector<std::string> names;
    const signals::Samples layer = layers.empty() ? signals::Samples() : layers.at(row["layer"].get<size_t>());
    for (const auto& [name, scores] : layer) {
      if (name.ends_with("_chance")) continue;
      const auto head = row["head"].get<int64_t>();
      const std::string column = row.contains(name) ? name + "_on_repeats" : name;
      add_mean(row, column, scores.select(1, head));
      row[column + "_chance"] = layer.at(name + "_chance").select(1, head).mean().item<double>();
      signatures.update({{name, row[column]}, {name + "_chance", row[column + "_chance"]}});
      names.push_back(name);
    }
    row["kind"] = kind_of(row, relations, signatures, names);
  }
  return table;
}

}  // namespace abrupt::analysis
