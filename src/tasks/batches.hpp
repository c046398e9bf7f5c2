#pragma once

#include <functional>
#include <vector>

#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// The batch with `change` applied to each of its tensors, and without its counts.
Batch map_tensors(Batch batch, const std::function<at::Tensor(const at::Tensor&)>& change);

/// The sequences from `begin` up to `end`, or to the batch's own end.
Batch sequences(const Batch& batch, int64_t begin, int64_t end);

/// The batch in the pieces that `predict` takes one at a time.
std::vector<Batch> batch_slices(const Model& model, const Batch& batch);

/// bool [batch, position]: where a target counts in the loss.
at::Tensor counted_positions(const Batch& batch);

/// The squared distance between two real answers, or sets of them, [batch, position].
at::Tensor squared_errors(const at::Tensor& answers, const at::Tensor& targets);

/// The sum of the targets' shares in the loss.
double weight_of(const Batch& batch);

/// The length of the question, if each sequence is a question, a separator and an answer as long. Else 0.
int64_t question_length(const Batch& batch);

}  // namespace abrupt
