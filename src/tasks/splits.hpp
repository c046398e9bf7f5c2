#pragma once

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// The number of examples in a split, if it is finite. Refuses one that the task lacks, or that is empty.
std::optional<int64_t> split_size(const TaskInfo& info, const std::string& split);

/// The random numbers of an example of `fixed_sample`.
Random sample_random(uint64_t task_seed, const std::string& split, int64_t index);

}  // namespace abrupt
