#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "abrupt/model/transformer.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt::analysis {

/// The sequences from `begin` up to `end`, or to the batch's own end.
Batch sequences(const Batch& batch, int64_t begin, int64_t end);

/// The batch in the pieces that `predict` takes one at a time.
std::vector<Batch> slices(const Transformer& model, const Batch& batch);

/// Where a batch of matrix completion hides its entries. Refuses any other batch.
at::Tensor hidden_entries(const Batch& batch);

/// The true values of a batch of matrix completion, [batch, row, column].
at::Tensor matrices(const Batch& batch, int64_t columns);

/// 0 … count − 1 in random order.
at::Tensor shuffled(int64_t count, Random& random);

}  // namespace abrupt::analysis
