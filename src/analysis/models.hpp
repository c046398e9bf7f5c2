#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abrupt/model/model.hpp"
#include "model/slices.hpp"

namespace abrupt::analysis {

bool have_same_shape(const Model& model, const Model& other);

/// Refuses models whose parameters cannot be compared one by one.
void require_same_shape(const Model& model, const Model& other);

}  // namespace abrupt::analysis
