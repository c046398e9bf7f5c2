#pragma once

#include <memory>

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// A relation's mask, bool [batch or 1, query or 1, key]. `name` is one of the task's relations, `itself`, `previous`
/// or, for a task with tokens, `induction` or `duplicate_token`. Refuses any other name.
at::Tensor relation_named(const std::string& name, const Task& task, const Batch& batch);

/// `relation_named` as a function of a model's inputs, which need labels only if the relation uses targets or groups.
std::function<at::Tensor(const Inputs&)> related_keys(const std::string& name, const std::shared_ptr<const Task>& task);

/// Refuses a relation whose shape is not [batch or 1, query or 1, key].
void check_relation(const Relation& relation, int64_t size, int64_t length);

}  // namespace abrupt
