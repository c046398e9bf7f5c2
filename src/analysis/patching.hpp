#pragma once

#include "analysis/built_in.hpp"

namespace abrupt::analysis {

/// The run on `counterfactual`, with activations taken from the run on `donor`.
Table patch_into(const Model& model, const Batch& donor, const Batch& counterfactual);

}  // namespace abrupt::analysis
