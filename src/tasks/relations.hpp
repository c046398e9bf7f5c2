#pragma once

#include <memory>

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// Where a relation holds: one of the task's, or `itself`, `previous`, `induction` or `duplicate_token`, which any task
/// has. Refuses another name.
at::Tensor relation_named(const std::string& name, const Task& task, const Batch& batch);

/// The same for the inputs of a model's call. Bare tokens will do, unless the relation depends on a batch's answers.
std::function<at::Tensor(const Inputs&)> related_keys(const std::string& name, const std::shared_ptr<const Task>& task);

/// Refuses a relation that is not bool [batch or 1, query or 1, key].
void check_relation(const Relation& relation, int64_t size, int64_t length);

}  // namespace abrupt
