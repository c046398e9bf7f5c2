#pragma once

#include "abrupt/core/json.hpp"
#include "abrupt/tasks/task.hpp"
#include "analysis/circuits/edge_graph.hpp"

namespace abrupt::analysis {

/// For each head and each query, key and value of a later head: how much of what the one writes the other can read.
Table composition(const Model& model);

/// What each writer, and all biases together, add to the outputs directly. The contributions sum to the model's.
Table direct_attribution(const Model& model, const Batch& batch);

}  // namespace abrupt::analysis
