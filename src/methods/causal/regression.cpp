#include "methods/causal/regression.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>

#include "core/random_tensors.hpp"

namespace abrupt::causal {
namespace {

constexpr int64_t rows_a_unit = 10, most_units = 100;

/// Adds a penalty of 1 to the weights of the last `penalized` features.
at::Tensor solve_normal_equations(const at::Tensor& features, const at::Tensor& targets, int64_t penalized) {
  const at::Tensor gram = features.t().mm(features), diagonal = gram.diagonal();
  diagonal.add_(1e-10 * static_cast<double>(features.size(0)));  // keeps collinear features solvable
  diagonal.slice(0, diagonal.size(0) - penalized).add_(1);
  return at::linalg_solve(gram, features.t().mm(targets.to(at::kDouble)));
}

}  // namespace

int64_t rows_in_slice(int64_t columns) { return std::max<int64_t>(1, 4096 / columns); }

at::Tensor by_slices(const at::Tensor& rows, const RowFunction& function) {
  const at::NoGradGuard no_gradients;
  if (rows.size(0) == 0) return rows;
  std::vector<at::Tensor> slices = rows.split(rows_in_slice(rows.size(1)));
  for (at::Tensor& slice : slices) slice = function(slice);
  return at::cat(slices);
}

Places places_in(const at::Tensor& chosen) {
  const at::Tensor places = chosen.nonzero().flatten().contiguous();
  return {places.const_data_ptr<int64_t>(), places.const_data_ptr<int64_t>() + places.numel()};
}

at::Tensor columns_at(const at::Tensor& rows, const Places& places) {
  return rows.index_select(1, at::tensor(places, at::kLong)).to(at::kDouble);
}

at::Tensor least_squares(const at::Tensor& features, const at::Tensor& targets) {
  return solve_normal_equations(features, targets, 0);
}

SmoothBasis::SmoothBasis(int64_t inputs, int64_t rows) {
  const int64_t units = inputs == 0 ? 0 : std::min(rows / rows_a_unit, most_units);
  Random random(0, "smooth basis");
  const at::Tensor normal = normal_tensor({inputs + 1, units}, random);
  weights_ = normal.slice(0, 1) / std::sqrt(inputs);
  offsets_ = normal[0];
}

at::Tensor SmoothBasis::operator()(const at::Tensor& inputs) const {
  return at::cat({at::ones({inputs.size(0), 1}, at::kDouble), inputs, (inputs.mm(weights_) + offsets_).tanh()}, 1);
}

at::Tensor SmoothBasis::ridge(const at::Tensor& inputs, const at::Tensor& targets) const {
  return solve_normal_equations((*this)(inputs), targets, offsets_.size(0));
}

Imputer::Imputer(const at::Tensor& rows, Places kept)
    : kept_(std::move(kept)),
      basis_(std::ssize(kept_), rows.size(0)),
      weights_(basis_.ridge(columns_at(rows, kept_), rows)) {}

at::Tensor Imputer::operator()(const at::Tensor& rows) const {
  return basis_(columns_at(rows, kept_)).mm(weights_).to(at::kFloat);
}

}  // namespace abrupt::causal
