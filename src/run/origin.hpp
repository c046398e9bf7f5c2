#pragma once

#include "abrupt/run/run.hpp"

namespace abrupt {

/// `record` is the folder's run.json.
Origin origin_of(const std::filesystem::path& folder, const Json& record);

/// Refuses a recorded run that was given no experiment.
void require_task_and_model(const Run& run);

/// Refuses a run that nothing can replay, and says why.
void require_trained_here(const Run& run);

}  // namespace abrupt
