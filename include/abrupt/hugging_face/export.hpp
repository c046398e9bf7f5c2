#pragma once

#include <filesystem>

#include "abrupt/model/model.hpp"

namespace abrupt {

/// Writes a folder that Hugging Face loads as the family that the model's `type` names, with the head for a language or
/// for classes of tokens. Refuses a folder that holds anything, and a model that its family cannot express.
void export_hugging_face(const Model& model, const std::filesystem::path& folder);

}  // namespace abrupt
