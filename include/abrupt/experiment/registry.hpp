#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "abrupt/core/fields.hpp"
#include "abrupt/model/transformer.hpp"
#include "abrupt/optim/update_rule.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// Reads a task's own keys and makes it. `seed` is `task.seed`, for dividing a finite set into splits.
using TaskType = std::function<std::unique_ptr<Task>(Fields& fields, uint64_t seed)>;

/// Called with each row of metrics before it is written, and may add to it. It must not change the weights.
using Callback = std::function<void(const Transformer& model, Json& row)>;

/// What the `type` names of a config mean. Built-in names never hold a dot, so give yours one.
struct Registry {
  /// Holds the built-in tasks and rules.
  Registry();

  std::map<std::string, TaskType> tasks;
  std::map<std::string, RuleType> rules;
  std::vector<Callback> callbacks;
};

}  // namespace abrupt
