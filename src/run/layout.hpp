#pragma once

/// The names in a run folder.
namespace abrupt::run_folder {

constexpr int format_version = 1;

constexpr const char* config = "config.json";
constexpr const char* record = "run.json";
constexpr const char* summary = "summary.json";
constexpr const char* metrics = "metrics.jsonl";
constexpr const char* checkpoints = "checkpoints";
constexpr const char* tensorboard = "tensorboard";

}  // namespace abrupt::run_folder
