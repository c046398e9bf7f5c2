#pragma once

#include "abrupt/core/json.hpp"
#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt::analysis {

struct Matching {
  /// The other model with its units in the order of their matches. It computes the same function as before.
  Model model;
  /// A row for each head, for each layer's neurons, and for the coordinates of the residual stream.
  Table rows;
};

/// Whether `match_units` takes these.
bool can_match_units(const Model& model, const Model& other);

/// Pairs the units of two transformers of one shape, so that their activations on `batch` correlate most.
Matching match_units(const Model& model, const Model& other, const Batch& batch);

}  // namespace abrupt::analysis
