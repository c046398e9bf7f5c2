#pragma once

#include <map>

#include "methods/causal/regression.hpp"

namespace abrupt::causal {

/// A fit's f, made to read only the parents of each column. Rows are standardised, and graphs are bool [effect, cause].
///
/// A fit that may read a near copy of a cause shares the cause's weight with the copy, so hiding the copy would weaken
/// the cause. Each candidate that is no parent is therefore replaced by its regression on the parents. A short fit is
/// also too flat and bends too early, so the result is the least-squares sum of f and a linear function of the parents.
class RestrictedFunction {
 public:
  /// `f` reads the `candidates`. The regressions are fitted on `rows`.
  RestrictedFunction(RowFunction f, const at::Tensor& candidates, const at::Tensor& parents, const at::Tensor& rows);

  /// [row, effect] in fp64. Gradients flow through it.
  at::Tensor operator()(const at::Tensor& rows, const Places& effects) const;

 private:
  at::Tensor uncorrected(const at::Tensor& rows, const Places& effects) const;

  RowFunction f_;
  std::vector<Places> parents_;
  std::map<int64_t, Imputer> imputers_;  // of the effects that have parents, and other candidates too
  std::vector<at::Tensor> weights_;      // for each effect, a row with those of f, a constant and each parent
};

}  // namespace abrupt::causal
