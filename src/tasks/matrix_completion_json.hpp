#pragma once

#include <memory>

#include "abrupt/core/fields.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// The `TaskType` of `matrix_completion`.
std::unique_ptr<Task> read_matrix_completion(Fields& fields, uint64_t seed);

}  // namespace abrupt
