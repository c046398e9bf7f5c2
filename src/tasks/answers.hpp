#pragma once

#include <string>
#include <vector>

#include "abrupt/core/json.hpp"
#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"
#include "model/layer_cache.hpp"

namespace abrupt {

/// What a model makes of each target. All are [batch, position], on its device.
struct Answers {
  at::Tensor losses;
  at::Tensor predictions;
  at::Tensor decoded{};  ///< if the batch has a prompt: the predictions when it is fed its own answers after that
};

/// Goes slice by slice, so that all the logits are never held at once. `start` is of this batch.
Answers answer(const Model& model, const Batch& batch, const Hooks& hooks, const CachedState& start = {});

/// The parts of a metric: [batch, position or 1] values, and how much each counts, on the CPU.
struct Scores {
  std::string name;
  at::Tensor values;
  at::Tensor weights;  ///< undefined: all alike
  bool by_group = true;
};

std::vector<Scores> scores_of(const Answers& answers, const Batch& batch);

/// The means of `scores_of`, and the batch's counts: a row of metrics.
Json summarize(const Answers& answers, const Batch& batch);

}  // namespace abrupt
