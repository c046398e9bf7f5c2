#pragma once

#include <filesystem>

#include "abrupt/model/model.hpp"

namespace abrupt {

/// Writes a folder that Hugging Face loads as a BERT, GPT-2 or LLaMA, with the head for a language or for classes of
/// tokens. Refuses a folder that holds anything, and a model that these cannot express.
void export_hugging_face(const Model& model, const std::filesystem::path& folder);

}  // namespace abrupt
