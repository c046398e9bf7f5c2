#pragma once

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// Where a batch of matrix completion hides its entries. Refuses any other batch.
at::Tensor hidden_entries(const Batch& batch);

/// The true values of a batch of matrix completion, [batch, row, column].
at::Tensor matrices(const Batch& batch, int64_t columns);

}  // namespace abrupt
