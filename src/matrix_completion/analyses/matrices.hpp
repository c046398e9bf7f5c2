#pragma once

#include <functional>
#include <optional>

#include "abrupt/analysis/analyses.hpp"
#include "analysis/built_in.hpp"
#include "matrix_completion/structure.hpp"

/// What the analyses that are about matrix completion share.
namespace abrupt::analysis {

/// The options of a task that is matrix completion.
std::optional<MatrixCompletionOptions> matrix_options(const Task& task);

/// An analysis that objects to any other task. `prepare` also gets the matrices of the subject's split.
Analysis on_matrices(const std::function<Measure(const Subject&, const MatrixCompletionOptions&)>& prepare);

/// 256 matrices of the subject's split.
Sample sample_of(const Subject& subject);

/// The matrices on which its metrics are taken.
Sample evaluated_sample(const Subject& subject);

/// The task whose batch this is, as far as its `columns` say. For the functions of `analyses.hpp` that take those.
MatrixCompletion task_with_columns(const Batch& batch, int64_t columns);

/// The model beside nuclear-norm minimization and the posterior mean.
Measure prepare_floors(const MatrixCompletionOptions& task, Sample sample);

}  // namespace abrupt::analysis
