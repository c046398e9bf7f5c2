#pragma once

#include "abrupt/core/json.hpp"
#include "abrupt/tasks/task.hpp"
#include "analysis/circuits/edge_graph.hpp"

namespace abrupt::analysis {

/// Q-, K- and V-composition scores: how much of each head's output a later head's query, key or value can read.
Table composition(const Model& model);

/// What each writer, and all biases together, add to the outputs directly. The contributions sum to the model's.
Table direct_attribution(const Model& model, const Batch& batch);

}  // namespace abrupt::analysis
