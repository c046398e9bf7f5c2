#pragma once

#include "analysis/built_in.hpp"

namespace abrupt::analysis {

/// The loss at 11 points of the line between two models' weights, and the barrier on it.
Table connect(const Model& model, const Model& other, const Batch& batch);

}  // namespace abrupt::analysis
