#pragma once

#include "analysis/built_in.hpp"

namespace abrupt::analysis {

/// The run on `counterfactual`, with activations taken from the run on `donor`.
Table patch_into(const Model& model, const Batch& donor, const Batch& counterfactual);

/// For each head, how patching it changes the loss against the donor's targets, and the gradient's estimate of that.
/// With a smaller `share`, only that much of each change is made, and its effect is scaled up.
Table attribute(const Model& model, const Batch& donor, const Batch& counterfactual, double share = 1);

void require_same_shape(const Batch& donor, const Batch& counterfactual);
std::string lacks_patch_points(const Subject& subject);

}  // namespace abrupt::analysis
