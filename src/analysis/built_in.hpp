#pragma once

#include <map>
#include <optional>
#include <string>

#include "abrupt/experiment/registry.hpp"
#include "abrupt/tasks/matrix_completion.hpp"

namespace abrupt::analysis {

/// The registry's analyses, and under the names that it leaves free the built-in ones, bound to a run's data.
std::map<std::string, Analysis> known(const Registry& registry);

/// The options of a task that is matrix completion.
std::optional<MatrixCompletionOptions> matrix_options(const Task& task);

}  // namespace abrupt::analysis
