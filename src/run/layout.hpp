#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

/// The names in a run folder.
namespace abrupt::run_folder {

constexpr int format_version = 1;

constexpr const char* config = "config.json";
constexpr const char* record = "run.json";
constexpr const char* summary = "summary.json";
constexpr const char* metrics = "metrics.jsonl";
constexpr const char* checkpoints = "checkpoints";
constexpr const char* tensorboard = "tensorboard";
constexpr const char* taken_weights = "start_from.safetensors";
constexpr const char* imported = "imported";
constexpr const char* table = "table.safetensors";  ///< a copy of the task's data
/// Only in a recorded run: which tensors of its checkpoints are parameters.
constexpr const char* parameter_names = "parameters.json";

constexpr int step_digits = 9;
/// A step as it stands in a file's name, so that names sort as steps do.
std::string step_name(int64_t step);

/// Refuses a step that is not among the `steps` that have a checkpoint, and lists those.
void require_checkpoint(const std::filesystem::path& run, const std::vector<int64_t>& steps, int64_t step);

/// Whether a run has been started in `folder`. Its config is the last thing that starting writes.
bool holds_run(const std::filesystem::path& folder);

/// Refuses to let an output take the place of what training wrote in any run folder.
void protect(const std::filesystem::path& output);

}  // namespace abrupt::run_folder
