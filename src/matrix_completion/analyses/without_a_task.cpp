#include "analysis/mechanisms/embeddings.hpp"
#include "analysis/mechanisms/heads.hpp"
#include "analysis/mechanisms/patching.hpp"
#include "matrix_completion/analyses/matrices.hpp"
#include "tasks/what_to_look_for.hpp"

// The functions of `analyses.hpp` that get a batch but no task to ask about it.

namespace abrupt::analysis {
namespace {

RelationsOf relations_for(const Batch& batch, std::optional<int64_t> columns) {
  if (!columns) return sequence_relations;
  return relations_of(std::make_shared<MatrixCompletion>(task_with_columns(batch, *columns)));
}

}  // namespace

Table attention(const Model& model, const Batch& batch, std::optional<int64_t> columns) {
  return attention_table(model, batch, relations_for(batch, columns),
                         columns ? task_with_columns(batch, *columns).showcases(batch) : std::vector<Showcase>());
}

Table ablation(const Model& model, const Batch& batch, std::optional<int64_t> columns) {
  return ablate_heads(model, batch, relations_for(batch, columns));
}

Table patching(const Model& model, const Batch& batch) {
  return patch_into(model, batch, MatrixCompletion().counterfactual(batch));
}

Table embeddings(const Model& model, const Model& final_model, const Batch& batch) {
  return prepare_embeddings(final_model, batch, std::nullopt)({model});
}

Table embeddings(const Model& model, const Model& final_model, const Batch& batch, int64_t columns) {
  return prepare_embeddings(final_model, batch, task_with_columns(batch, columns).relations(batch).columns)({model});
}

}  // namespace abrupt::analysis
