#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "abrupt/run/run.hpp"

namespace abrupt {

class ImportedWeights;
class SafetensorsFile;

/// What the library comes with. Guests add to it, so that the core can use their parts without including them.
struct BuiltInParts {
  /// The model of a checkpoint's weights file.
  using ModelLoader =
      std::function<Model(const Run& run, const SafetensorsFile& file, const Experiment& experiment, const Compute&)>;

  std::map<std::string, TaskType> tasks;
  std::map<std::string, ModelType> models;
  std::map<std::string, Analysis> analyses;
  /// For the origins whose checkpoints hold something else than the parameters as they are.
  std::map<Origin, ModelLoader> model_loaders;
  /// By a task's type: the same type for one run, which may hold a copy of the task's table in that file.
  std::map<std::string, std::function<TaskType(const std::filesystem::path& table)>> tasks_with_own_table;
  /// Opens an imported run's copy of the folder that it began from.
  std::function<std::shared_ptr<const ImportedWeights>(const std::filesystem::path& folder)> open_imported;
};

/// src/built_in_parts.cpp puts it together.
const BuiltInParts& built_in_parts();

}  // namespace abrupt
