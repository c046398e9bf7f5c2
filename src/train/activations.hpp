#pragma once

#include "abrupt/core/compute.hpp"
#include "abrupt/model/options.hpp"

namespace abrupt {

/// The bytes that the blocks keep for the backward pass of that many sequences, on the path that `compute` takes. It
/// errs a little low. `model` is filled in.
double activation_bytes(const ModelOptions& model, int64_t sequences, int64_t positions, const Compute& compute);

}  // namespace abrupt
