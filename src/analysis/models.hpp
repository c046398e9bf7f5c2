#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abrupt/model/model.hpp"

namespace abrupt::analysis {

/// The hook points of the attention patterns, one a block. A model may have none.
std::vector<std::string> pattern_points(const Model& model);

/// Refuses models whose parameters cannot be compared one by one.
void require_same_shape(const Model& model, const Model& other);

}  // namespace abrupt::analysis
