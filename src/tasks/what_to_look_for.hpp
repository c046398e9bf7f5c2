#pragma once

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// `Task::relations` as it is by default.
Relations sequence_relations(const Batch& batch);

/// Adds a relation for each of the batch's groups: that the key is a member.
void add_groups(Relations& relations, const Batch& batch);

/// The keys, up to the query itself, that follow a token equal to the query's.
Relation induction_relation(const at::Tensor& tokens);

/// The keys before the query that hold the same token.
Relation duplicate_relation(const at::Tensor& tokens);

}  // namespace abrupt
