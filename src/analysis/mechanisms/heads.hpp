#pragma once

#include <cstdint>
#include <functional>

#include "abrupt/core/json.hpp"
#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"
#include "analysis/built_in.hpp"

namespace abrupt::analysis {

using RelationsOf = std::function<Relations(const Batch& batch)>;

RelationsOf relations_of(const std::shared_ptr<const Task>& task);

/// A row for each head, layer by layer: `layer`, `head`, its scores and its mean `pattern` on the batch.
Table score_relations(const Model& model, const Batch& batch, const RelationsOf& relations);

/// The same rows, with each head's scores in `signatures` and its `kind`.
Table describe_heads(const Model& model, const Batch& batch, const RelationsOf& relations);

/// The examples of a batch that `signatures` measures.
Batch signature_sample(const Batch& batch);

/// Among the options of the analyses that give heads a `kind`, so that rows which another rule named are not reused.
inline Json kind_options() { return {{"kinds", "relations and signatures"}}; }

/// Why an analysis of heads does not fit a model that has none.
std::string lacks_heads(const Subject& subject);

// The analyses of `analyses.hpp`, for any relations.

Table ablate_heads(const Model& model, const Batch& batch, const RelationsOf& relations);

Table attention_table(const Model& model, const Batch& batch, const RelationsOf& relations,
                      const std::vector<Showcase>& showcases);

}  // namespace abrupt::analysis
