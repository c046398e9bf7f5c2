#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "abrupt/config/figure.hpp"
#include "abrupt/core/fields.hpp"
#include "abrupt/model/model.hpp"
#include "abrupt/optim/update_rule.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// Reads a task's own keys and makes it. `seed` is `task.seed`, for dividing a finite set into splits.
using TaskType = std::function<std::unique_ptr<Task>(Fields& fields, uint64_t seed)>;

/// Reads a model's own keys, and makes its architecture for a task of these dimensions.
using ModelType = std::function<std::unique_ptr<Architecture>(Fields& fields, const Dimensions& dimensions)>;

/// Called with each row of metrics before it is written, and may add to it. It must not change the weights.
using Callback = std::function<void(const Model& model, Json& row)>;

/// The model of a checkpoint. A measure that does not need the step can take a `const Model&` in its place.
struct ModelAtStep : Model {
  int64_t step = 0;
};

/// What an analysis finds in the model of one checkpoint.
using Measure = std::function<Table(const ModelAtStep& model)>;

struct Subject;  // in abrupt/run/subject.hpp

/// An analysis that `analyze` can follow through training.
struct Analysis {
  /// Does the work that is the same for every checkpoint. Called at most once, and only if there is one to measure.
  std::function<Measure(const Subject& subject)> prepare{};
  bool uses_final_model = false;  ///< if so, its rows are computed again once the run has been trained on
  Json options{};                 ///< likewise once these change
  /// Says why the analysis does not fit a run, such as for its task or its model, or returns "". Empty: it fits any.
  std::function<std::string(const Subject& subject)> why_not_applicable{};
  std::vector<Figure> figures{};  ///< how the report draws its table
  bool on_request = false;        ///< whether `analyze` runs it only when it is named, as it takes long
  /// If so, it covers every checkpoint, and its rows are computed again once the run has others.
  bool uses_all_checkpoints = false;
  bool uses_other_run = false;  ///< if so, likewise once the subject's `other` changes
  /// Roughly how many floating-point operations one checkpoint takes. By default, an analysis that is known to be cheap
  /// gets enough checkpoints to show the drop, and one that is known to be slow runs only when it is named.
  std::function<double(const Subject& subject)> operations{};
  /// What its rows, of all steps of the split, bear out: an object with a list of `sentences`, and any data to draw.
  std::function<Json(const Subject& subject, const Table& rows)> findings{};
};

/// What the `type` names of a config mean. Built-in names never hold a dot, so give yours one.
struct Registry {
  /// Holds the built-in tasks, models and rules.
  Registry();

  std::map<std::string, TaskType> tasks;
  std::map<std::string, RuleType> rules;
  std::map<std::string, Analysis> analyses;  ///< the program's own, which `analyze` adds to the built-in ones
  std::map<std::string, ModelType> models;
  /// Further actions of interventions. Each gives what is to replace an activation.
  std::map<std::string, HookFunction> actions;
  /// What `train.measure` may also name. Each gives columns for a row of metrics, from the model and the held-out data.
  std::map<std::string, std::function<Json(const Model& model, const Batch& held_out)>> measurements;
  /// Each makes a callback when training starts or goes on, from what an analysis gets: the run, its config and its
  /// data. The subject's `final_model` is the one that is being trained.
  std::vector<std::function<Callback(const Subject& subject)>> prepared_callbacks;
};

}  // namespace abrupt
