#include "tasks/relations.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>

#include "abrupt/core/error.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "tasks/what_to_look_for.hpp"

namespace abrupt {
namespace {

/// A batch with these inputs, and otherwise like `example`. Labels that the inputs lack are zeros.
Batch batch_around(const Inputs& inputs, Batch example) {
  const auto label = [&](const std::string& name, const at::Tensor& like) {
    if (const auto found = inputs.labels.find(name); found != inputs.labels.end()) return found->second;
    std::vector<int64_t> shape = like.sizes().vec();
    shape[0] = inputs.size();
    shape[1] = inputs.length();
    return at::zeros(shape, like.options());
  };
  const Inputs on_host = inputs.map([](const at::Tensor& tensor) { return tensor.detach().cpu(); });
  example.tokens = on_host.tokens;
  example.features = on_host.features;
  example.attention_mask = on_host.attention_mask;
  example.targets = label("targets", example.targets);
  if (example.weights.defined()) example.weights = label("weights", example.weights);
  for (auto& [name, members] : example.groups) members = label("group " + name, members);
  return example;
}

}  // namespace

void check_relation(const Relation& relation, int64_t size, int64_t length) {
  const at::Tensor& holds = relation.holds;
  const auto spans = [&](int64_t axis, int64_t whole) { return holds.size(axis) == 1 || holds.size(axis) == whole; };
  if (holds.dim() != 3 || !spans(0, size) || !spans(1, length) || holds.size(2) != length) {
    throw Error("the task's relation ", relation.name, " must be [batch or 1, query or 1, key], but is ",
                holds.sizes());
  }
}

at::Tensor relation_named(const std::string& name, const Task& task, const Batch& batch) {
  std::vector<std::string> names;
  for (const Relation& relation : task.relations(batch).kinds) {
    if (names.emplace_back(relation.name) != name) continue;
    check_relation(relation, batch.targets.size(0), batch.targets.size(1));
    return relation.holds.to(at::kBool);
  }
  const at::Tensor key = at::arange(batch.targets.size(1)).view({1, 1, -1}), query = key.mT();
  if (name == "itself") return query == key;
  if (name == "previous" || name == "previous_token") return query - 1 == key;
  if (batch.tokens.defined() && name == "induction") return induction_relation(batch.tokens).holds;
  if (batch.tokens.defined() && name == "duplicate_token") return duplicate_relation(batch.tokens).holds;
  for (const char* general : {"itself", "previous", "induction", "duplicate_token"}) {
    if (general != name && std::ranges::count(names, general) == 0) names.emplace_back(general);
  }
  throw InputError("the task has no relation ", name, guess_or_choices(name, names));
}

std::function<at::Tensor(const Inputs&)> related_keys(const std::string& name,
                                                      const std::shared_ptr<const Task>& task) {
  constexpr int64_t tried_examples = 16;
  const Batch example = fixed_sample(*task, 0, "held_out", tried_examples);
  const Batch unlabelled = batch_around({example.tokens, example.features, example.attention_mask}, example);
  const at::Tensor of_example = relation_named(name, *task, example);
  const bool needs_labels = !of_example.equal(relation_named(name, *task, unlabelled));
  const bool is_by_position = of_example.size(0) < example.targets.size(0) && !needs_labels;
  return [=](const Inputs& inputs) {
    if (is_by_position && inputs.length() == of_example.size(2)) return at::Tensor(of_example);
    if (needs_labels && inputs.labels.empty())
      throw InputError("the relation ", name,
                       " depends on a batch's targets or groups, so give the model the whole batch");
    return relation_named(name, *task, batch_around(inputs, example));
  };
}

}  // namespace abrupt
