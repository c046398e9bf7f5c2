#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

// Small regressions between standardised columns, [row, column].

namespace abrupt::causal {

/// Indices of a table's columns.
using Places = std::vector<int64_t>;

/// A function of each row alone.
using RowFunction = std::function<at::Tensor(const at::Tensor& rows)>;

/// How many rows hold a few thousand cells. A model that takes them at once needs little memory.
int64_t rows_in_slice(int64_t columns);

/// Applies `function` to one slice of rows at a time, in order and without gradients.
at::Tensor by_slices(const at::Tensor& rows, const RowFunction& function);

/// The indices at which a bool vector is true.
Places places_in(const at::Tensor& chosen);

/// Those columns of `rows`, in fp64.
at::Tensor columns_at(const at::Tensor& rows, const Places& places);

/// The weights [feature, target]. Collinear features are allowed, and share their weight.
at::Tensor least_squares(const at::Tensor& features, const at::Tensor& targets);

/// The features of a smooth regression: a constant, the inputs, and a random tanh unit for every ten rows, up to 100.
class SmoothBasis {
 public:
  SmoothBasis(int64_t inputs, int64_t rows);

  at::Tensor operator()(const at::Tensor& inputs) const;
  /// Like `least_squares`, with a ridge on the tanh units, so that the fit holds on other rows too.
  at::Tensor ridge(const at::Tensor& inputs, const at::Tensor& targets) const;

 private:
  at::Tensor weights_, offsets_;  // [input, unit] and [unit]
};

/// Rebuilds whole rows from some of their columns: every other column is replaced by its regression on the kept ones.
class Imputer {
 public:
  Imputer(const at::Tensor& rows, Places kept);

  /// In fp32. Gradients flow through it.
  at::Tensor operator()(const at::Tensor& rows) const;

 private:
  Places kept_;
  SmoothBasis basis_;
  at::Tensor weights_;
};

}  // namespace abrupt::causal
