#pragma once

#include <filesystem>
#include <functional>

#include "run/record.hpp"

namespace abrupt {

/// Refuses a folder that holds anything but what a start that was cut short leaves.
void require_vacant(const std::filesystem::path& folder);

/// Makes a vacant folder a run's. `prepare` writes what the run begins with, and returns its run.json. Cut short at any
/// moment, this leaves a run or a vacant folder. The caller holds the folder's lock.
void start_run(const std::filesystem::path& folder, const Json& config, const std::function<Record()>& prepare);

}  // namespace abrupt
