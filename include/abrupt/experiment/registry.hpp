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

/// What an analysis finds in the model of one checkpoint.
using Measure = std::function<Table(const Transformer& model)>;

struct Subject;  // in abrupt/analysis/analyze.hpp

/// An analysis that `analyze` can follow through training.
struct Analysis {
  /// Does the work that is the same for every checkpoint. Called at most once, and only if there is one to measure.
  std::function<Measure(const Subject& subject)> prepare;
  /// Says why it does not fit a task, or returns "". Empty: it fits any.
  std::function<std::string(const Task& task)> objection{};
  bool uses_final_model = false;  ///< if so, its rows are computed again once the run has been trained on
  Json options{};                 ///< likewise once these change
};

/// What the `type` names of a config mean. Built-in names never hold a dot, so give yours one.
struct Registry {
  /// Holds the built-in tasks and rules.
  Registry();

  std::map<std::string, TaskType> tasks;
  std::map<std::string, RuleType> rules;
  std::vector<Callback> callbacks;
  std::map<std::string, Analysis> analyses;  ///< the program's own, which `analyze` adds to the built-in ones
};

}  // namespace abrupt
