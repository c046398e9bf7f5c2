#pragma once

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/experiment/registry.hpp"

/// The analyses of `analyses.hpp` that have work which is the same for every checkpoint, with that work done.
namespace abrupt::analysis {

Measure prepare_geometry(const Transformer& first_model, const Transformer& final_model, const Batch& batch);
Measure prepare_embeddings(const Transformer& final_model, const Batch& batch, std::optional<int64_t> columns);
/// Its rows by the number of hidden entries, of which each has a part only, are over `by_hidden_size` matrices.
Measure prepare_baseline(const MatrixCompletionOptions& task, const Sample& sample, int64_t by_hidden_size);
/// The model beside nuclear-norm minimisation and the posterior mean.
Measure prepare_floors(const MatrixCompletionOptions& task, Sample sample);
/// `positions` is the longest sequence that the model takes.
Measure prepare_generalization(const MatrixCompletionOptions& task, const Sample& sample, int64_t positions);

}  // namespace abrupt::analysis
