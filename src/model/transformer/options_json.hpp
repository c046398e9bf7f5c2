#pragma once

#include "abrupt/core/fields.hpp"
#include "abrupt/model/options.hpp"

namespace abrupt {

/// Reads the `model` of a config and checks it against the task's dimensions.
void read_model(Fields& fields, ModelOptions& options, const Dimensions& dimensions);

/// Likewise, from the defaults. Refuses a type that is no preset of the transformer.
ModelOptions parse_model(const Json& model, const Dimensions& dimensions);

/// The keys that a preset chooses, with its choices. Empty if there is no such preset.
Json preset_choices(const std::string& type, bool masked_language);

/// Likewise, for a task of these dimensions, whose outputs may not be tokens.
Json preset_choices(const std::string& type, const Dimensions& dimensions);

}  // namespace abrupt
