#pragma once

#include "abrupt/core/json.hpp"
#include "abrupt/methods/causal/data.hpp"

// Between the names of columns and graphs as bool [effect, cause]. What is wrong with the names is refused.

namespace abrupt::causal {

using Names = std::vector<std::string>;

int64_t place_of(const std::string& name, const Names& columns);

/// From a list of [cause, effect].
Edges edges_from(const Json& list);
Json to_json(const Edges& edges);

at::Tensor parents_of(const Edges& edges, const Names& columns);
at::Tensor acyclic_parents_of(const Edges& edges, const Names& columns);
/// By their causes, and then their effects.
Edges edges_of(const at::Tensor& parents, const Names& columns);
/// Likewise, those whose `strengths` pass a threshold.
Edges edges_above(double threshold, const at::Tensor& strengths, const Names& columns);

/// The graph in which all that comes earlier in `order` is a parent.
at::Tensor predecessors_of(const Names& order, const Names& columns);

/// The columns' places, causes first. Refuses a cycle, and spells it out.
std::vector<int64_t> causal_order(const at::Tensor& parents, const Names& columns);

Names names_at(const std::vector<int64_t>& places, const Names& columns);

}  // namespace abrupt::causal
