#pragma once

#include <filesystem>

/// The names in a run folder.
namespace abrupt::run_folder {

constexpr int format_version = 1;

constexpr const char* config = "config.json";
constexpr const char* record = "run.json";
constexpr const char* summary = "summary.json";
constexpr const char* metrics = "metrics.jsonl";
constexpr const char* checkpoints = "checkpoints";
constexpr const char* tensorboard = "tensorboard";

/// Whether a run has been started in `folder`. Its config is the last thing that starting writes.
bool holds_run(const std::filesystem::path& folder);

/// Refuses to let an output take the place of what training wrote in any run folder.
void protect(const std::filesystem::path& output);

}  // namespace abrupt::run_folder
