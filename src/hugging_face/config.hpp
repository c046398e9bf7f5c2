#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/core/json.hpp"

namespace abrupt {

/// What a Hugging Face config.json says, in our terms.
struct HuggingFaceConfig {
  Json model = Json::object();  ///< the `model` of a config, with the head for a language
  int64_t vocabulary = 0;
  std::optional<int64_t> labels;      ///< of a `…ForTokenClassification`
  std::vector<std::string> dropouts;  ///< "KEY RATE" for each rate that is not 0
};

/// Refuses, by its key, a setting that our model cannot honour. What is absent has Hugging Face's default.
HuggingFaceConfig read_hugging_face_config(const std::filesystem::path& file);

/// The number of `[MASK]`, if the folder has a tokenizer that knows it.
std::optional<int64_t> find_mask_token(const std::filesystem::path& folder);

}  // namespace abrupt
