#pragma once

#include <map>
#include <string>

#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt::signals {

/// Measurements by name, each with one value a sequence along its first axis, on the CPU. What has no meaning for a
/// model or a task is left out.
using Samples = std::map<std::string, at::Tensor>;

/// `attention_progress` and its `_chance`, `repetition`, `target_repetition`, `collapse` and `centred_collapse`.
Samples plateau_signatures(const Model& model, const Task& task, const Batch& batch);

/// [sequence, head] for each layer: `previous_token`, and for a model that reads tokens alone `induction` and
/// `duplicate_token`, each with its `_chance`. Those are on random tokens of the batch that are shown twice.
std::vector<Samples> head_scores(const Model& model, const Batch& batch);

/// The mean cosine between the `counted` [sequence, position] states of each sequence that has two or more.
at::Tensor mean_cosines(const at::Tensor& states, const at::Tensor& counted);

}  // namespace abrupt::signals
