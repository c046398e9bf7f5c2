#pragma once

#include "abrupt/run/subject.hpp"
#include "analysis/circuits/edge_effects.hpp"

namespace abrupt::analysis {

enum class EdgeMethod { exact, attribution, integrated };

/// A row for each edge, in the graph's order: `writer`, `reader`, `method` and `effect`, and `effect_GROUP` if the data
/// were made for a `group`. Where effects are estimated, the largest also have their `exact_effect`.
Table edge_table(const EdgeGraph& graph, const Model& model, const PatchingData& data, EdgeMethod method,
                 const std::string& group = "");

/// `exact` where that is affordable, else `integrated`.
EdgeMethod affordable_method(const EdgeGraph& graph, const Model& model, const Batch& batch);

/// The step at which each edge of the final circuit appears, and sentences that name the circuit's heads and MLPs.
Json circuit_findings(const Subject& subject, const Table& rows);

}  // namespace abrupt::analysis
