#pragma once

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// The number of examples in a split, if it is finite. Refuses one that the task lacks, or that is empty.
std::optional<int64_t> split_size(const TaskInfo& info, const std::string& split);

}  // namespace abrupt
