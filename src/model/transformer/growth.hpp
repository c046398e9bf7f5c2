#pragma once

#include "abrupt/model/model.hpp"

namespace abrupt {

/// The index that `block` has once a model of `layers` is deepened to `new_layers`. The old blocks are spread evenly,
/// and the new ones follow them.
inline int64_t deepened_index(int64_t block, int64_t layers, int64_t new_layers) { return block * new_layers / layers; }

/// A built-in transformer with more layers, weights of its own, and the same function up to rounding. Permanent hooks
/// stay with the old blocks.
Model deepened(const Model& model, int64_t new_layers);

}  // namespace abrupt
