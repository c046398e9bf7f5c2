#include "tasks/what_to_look_for.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/atleast_3d.h>

#include <algorithm>
#include <limits>

#include "tasks/batches.hpp"

// What a task tells the analyses if it says nothing of its own.

namespace abrupt {
namespace {

constexpr int64_t most_probed_classes = 32;

/// [batch, position, class], over the classes that are commonest where `counted`.
at::Tensor one_hot(const at::Tensor& classes, const at::Tensor& counted) {
  const at::Tensor counts = classes.masked_select(counted).bincount({}, 1);
  const int64_t kept = std::clamp<int64_t>(counts.count_nonzero().item<int64_t>(), 1, most_probed_classes);
  return classes.unsqueeze(2) == counts.argsort(/*stable=*/true, 0, /*descending=*/true).slice(0, 0, kept);
}

}  // namespace

ProbeTargets Task::probe_targets(const Batch& batch) const {
  const at::Tensor counted = counted_positions(batch);
  ProbeTargets targets = {
      {"target", batch.loss == Loss::cross_entropy ? one_hot(batch.targets, counted) : at::atleast_3d(batch.targets)}};
  if (const int64_t question = question_length(batch); question > 0) {
    targets["source"] = one_hot(batch.tokens.roll(question, 1), counted);
  }
  for (auto& [name, target] : targets) {
    target = target.to(at::kFloat).masked_fill(~counted.unsqueeze(2), std::numeric_limits<float>::quiet_NaN());
  }
  return targets;
}

Relations Task::relations(const Batch& batch) const { return sequence_relations(batch); }

Batch Task::counterfactual(const Batch& batch) const {
  return map_tensors(batch, [](const at::Tensor& tensor) { return tensor.roll(1, 0); });
}

Relations sequence_relations(const Batch& batch) {
  const int64_t question = question_length(batch);
  const at::Tensor key = at::arange(batch.targets.size(1)).view({1, 1, -1}), query = key.mT();
  Relations relations = {.kinds = {{"itself", query == key}, {"previous", query - 1 == key}}, .first_query = question};
  if (question == 0) {
    add_groups(relations, batch);
    return relations;
  }

  const at::Tensor source = query - question;  // the place in the question that a query answers
  const at::Tensor same_token = batch.tokens.roll(question, 1).unsqueeze(2) == batch.tokens.unsqueeze(1);
  relations.kinds.insert(relations.kinds.end(),
                         {{"source", source == key},
                          {"before_source", source - 1 == key},
                          {"separator", (key == question) & (query - key > 1)},  // else it is itself or the previous
                          {"like_source", same_token & (key < question) & (key != source)}});
  relations.ideal = {"source"};
  return relations;
}

Relation induction_relation(const at::Tensor& tokens) {
  const at::Tensor key = at::arange(tokens.size(1)).view({1, 1, -1});
  return {"induction", (tokens.unsqueeze(2) == tokens.roll(1, 1).unsqueeze(1)) & (key > 0) & (key <= key.mT())};
}

Relation duplicate_relation(const at::Tensor& tokens) {
  const at::Tensor key = at::arange(tokens.size(1)).view({1, 1, -1});
  return {"duplicate_token", (tokens.unsqueeze(2) == tokens.unsqueeze(1)) & (key < key.mT())};
}

void add_groups(Relations& relations, const Batch& batch) {
  for (const auto& [group, members] : batch.groups) relations.kinds.push_back({group, members.unsqueeze(1)});
}

}  // namespace abrupt
