#pragma once

#include <filesystem>

#include "abrupt/train/train.hpp"

namespace abrupt {

struct ImportOptions {
  std::filesystem::path config{};  ///< a config for all but the model; if empty, fine-tuning on text
  Overrides overrides{};
  Registry registry{};
  bool new_head = false;  ///< draws a random head if the folder lacks the one that the task needs, instead of refusing
};

/// Starts a run in `folder` whose step 0 is the model of the Hugging Face folder `source`, for `resume` to train.
/// Refuses by its name a setting that the model cannot honour, and warns that dropout is off.
///
/// A `source` that holds `checkpoint-N` or `stepN` folders gives a finished run with a checkpoint at each N, which can
/// be measured but not trained. `monitor` then hears of each checkpoint, and stopping it throws and leaves no run.
Run import_hugging_face(const std::filesystem::path& source, const std::filesystem::path& folder,
                        const ImportOptions& options = {}, const Monitor& monitor = {});

/// Writes a checkpoint as a Hugging Face folder. An imported run gets back its config, its tokenizer, and the tensors
/// that the model did not use. Refuses a folder that holds anything, and a model that Hugging Face cannot express.
/// That includes one trained under interventions, unless `bare` asks for its weights alone.
void export_hugging_face(const Run& run, int64_t step, const std::filesystem::path& folder, bool bare = false);

struct LoadedModel {
  Model model;
  Json config;  ///< as the `model` of a config
};

/// The model of a Hugging Face folder, with no run.
LoadedModel load_hugging_face(const std::filesystem::path& source, const Compute& compute, const Warn& warn);

}  // namespace abrupt
