#pragma once

#include <string>
#include <vector>

#include "abrupt/model/options.hpp"

namespace abrupt {

std::vector<std::string> preset_names();

/// What a `model.type` chooses for a task that predicts tokens, the next or the hidden ones. Refuses an unknown one.
ModelOptions preset(const std::string& type, bool masked_language = false);

}  // namespace abrupt
