#pragma once

#include <filesystem>

#include "abrupt/core/error.hpp"

namespace abrupt::run_folder {

/// Only in a run that someone's own training loop recorded: which tensors of its checkpoints are parameters.
constexpr const char* parameter_names = "parameters.json";

/// Such a run has metrics and weights, but no task and no model that the library could run.
inline bool is_recorded(const std::filesystem::path& run) { return exists(run / parameter_names); }

inline void refuse_recorded(const std::filesystem::path& run) {
  if (!is_recorded(run)) return;
  throw InputError(run, " was recorded from another training loop: it has metrics and weights, but no task or model");
}

}  // namespace abrupt::run_folder
