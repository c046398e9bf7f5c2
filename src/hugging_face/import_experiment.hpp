#pragma once

#include <filesystem>

#include "abrupt/hugging_face/import.hpp"
#include "hugging_face/config.hpp"

namespace abrupt {

struct ImportedExperiment {
  Experiment experiment;
  Dimensions dimensions;
  ModelOptions model;
  bool needs_head = true;  ///< the folder must hold the model's readout, since none may be drawn
};

/// The user's experiment with the model of the Hugging Face folder `source`. Refuses a task that does not fit it.
ImportedExperiment imported_experiment(const std::filesystem::path& source, const HuggingFaceConfig& config,
                                       const ImportOptions& options, const Warn& warn);

}  // namespace abrupt
