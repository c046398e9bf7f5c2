#pragma once

#include <ATen/core/Tensor.h>

#include "abrupt/analysis/analyses.hpp"

namespace abrupt::analysis {

/// The batch's values in fp64, with NaN where they are hidden.
at::Tensor with_gaps(const Batch& batch);

/// One sample of matrices, completed in each way that needs no model. Models can then be set beside those.
class Comparison {
 public:
  /// Every row begins with `labels`, and has the column `method`.
  Comparison(const MatrixCompletionOptions& task, const Sample& sample, Json labels);

  /// Solves the penalised problem too.
  void add_penalized(double penalty);

  /// Adds the row of the model, then those of the other methods.
  void add_rows(Table& table, const Model& model) const;

  /// Adds a row for each number of hidden entries, with the model's and the exact solver's error on each of them.
  void add_rows_by_hidden(Table& table, const Model& model) const;

  const Batch& batch() const { return batch_; }
  /// The exact solver's matrices.
  const at::Tensor& exact() const { return exact_; }

  /// One matrix, as it is and as it is shown, and as the model and the exact solver complete it.
  Json example(const Model& model) const;

 private:
  /// Adds the solver's row, and returns its matrices.
  at::Tensor solve(double penalty);
  Json row(const char* method, const at::Tensor& answers) const;

  MatrixCompletionOptions task_;
  Json labels_;
  Batch batch_;
  Table rows_;
  at::Tensor exact_;  ///< [batch, rows × columns]
};

}  // namespace abrupt::analysis
