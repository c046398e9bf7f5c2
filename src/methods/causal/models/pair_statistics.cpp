#include "methods/causal/models/pair_statistics.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_inv.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/stack.h>

#include "core/random_tensors.hpp"

// Stored order models were trained on these statistics, so every constant here is part of the stored format.

namespace abrupt::causal {
namespace {

/// Keeps a logarithm or a quotient finite when a column is constant, or a function of the others.
constexpr double least_variance = 1e-10;

/// Along the last axis.
at::Tensor standardized(const at::Tensor& values) {
  const at::Tensor centered = values - values.mean(-1, true);
  return centered * (centered.square().mean(-1, true) + least_variance).rsqrt();
}

/// An even function which, unlike the square, lets no outlier decide a mean.
at::Tensor magnitude(const at::Tensor& values) { return (values.square() + 1).sqrt(); }

/// The mean products of the rows of `left` with those of `right`.
at::Tensor mean_products(const at::Tensor& left, const at::Tensor& right) {
  return left.matmul(right.mT()) / left.size(-1);
}

/// The regressions of each variable on all the others.
struct Regressions {
  at::Tensor residuals;  ///< [table, variable, sample]
  /// [table, variable, regressor]: the logarithm of the factor by which the residual variance rises without a regressor
  at::Tensor gains;
};

/// Regresses each variable on the `basis` [table, variable, function, sample] of the others. A variable's first
/// function is the variable itself. The blocks of one inverse Gram matrix give all regressions, and all with one
/// regressor less.
Regressions additive_regressions(const at::Tensor& basis) {
  constexpr double linear_ridge = 1e-6, nonlinear_ridge = 3e-4;
  const int64_t variables = basis.size(1), functions = basis.size(2);
  const at::Tensor features = basis.flatten(1, 2).to(at::kDouble), gram = mean_products(features, features);
  const at::Tensor diagonal = gram.diagonal(0, 1, 2).unflatten(1, {variables, functions});
  diagonal.add_(linear_ridge).slice(2, 1).add_(nonlinear_ridge);
  // [table, variable, variable, function, function]
  const at::Tensor blocks =
      at::linalg_inv(gram).reshape({-1, variables, functions, variables, functions}).transpose(2, 3);
  const at::Tensor own_blocks = blocks.diagonal(0, 1, 2).permute({0, 3, 1, 2});
  const at::Tensor coefficients = at::linalg_inv(own_blocks).unsqueeze(2).matmul(blocks);
  const at::Tensor weights = coefficients.select(3, 0);  // [table, variable, regressor, function]
  const at::Tensor residuals = weights.flatten(2).matmul(features);

  const at::Tensor is_own = at::eye(variables, gram.options());
  const at::Tensor covariances = own_blocks.unsqueeze(1) - blocks.mT().matmul(coefficients) +
                                 is_own.view({variables, variables, 1, 1}) * own_blocks.unsqueeze(1);
  const at::Tensor added_variance = (weights * at::linalg_solve(covariances, weights.unsqueeze(4)).squeeze(4)).sum(3);
  const at::Tensor gains = (added_variance.clamp_min(0) / (residuals.square().mean(2, true) + least_variance)).log1p();
  return {residuals.type_as(basis), (gains * (1 - is_own)).type_as(basis)};
}

/// The residuals of a regression that also has interactions: on the additive fit, and on random Fourier features of the
/// regressors that mattered to that fit.
at::Tensor joint_residuals(const at::Tensor& tables, const Regressions& additive) {
  constexpr int64_t units = 48;
  constexpr double half_relevant_gain = 0.05, ridge = 1e-4, phase_deviation = 3;
  Random random(0, "pair statistics");
  const at::Tensor draws = normal_tensor({1 + tables.size(1), units}, random).t().to(tables.options());

  const at::Tensor relevance = additive.gains / (additive.gains + half_relevant_gain);
  const at::Tensor inverse_lengths = relevance * (relevance.square().sum(2, true) + least_variance).rsqrt();
  const at::Tensor frequencies =
      draws.slice(1, 1) * inverse_lengths.unsqueeze(2);  // [table, variable, unit, regressor]
  const at::Tensor waves = frequencies.flatten(1, 2).matmul(tables).unflatten(1, {-1, units});
  waves.add_(draws.slice(1, 0, 1), phase_deviation).cos_();
  const at::Tensor features = at::cat({waves.sub_(waves.mean(3, true)), (tables - additive.residuals).unsqueeze(2)}, 2);

  const at::Tensor gram = mean_products(features, features).to(at::kDouble);
  gram.diagonal(0, 2, 3).add_(ridge);
  const at::Tensor weights = at::linalg_solve(gram, mean_products(features, tables.unsqueeze(2)).to(at::kDouble));
  return tables - weights.type_as(tables).mT().matmul(features).squeeze(2);
}

/// The correlations of ten functions of one variable and its residuals with the same ten of another, without signs.
at::Tensor pair_correlations(const at::Tensor& tables, const at::Tensor& residuals) {
  const at::Tensor cells = at::cat({tables.unsqueeze(2), standardized(residuals)}, 2);
  const at::Tensor ends = cells.slice(2, 0, 4, 3);  // the variable and its last residual also get an odd function
  const at::Tensor functions = standardized(at::cat({cells, magnitude(cells), ends - 1.5 * ends.tanh()}, 2));
  const at::Tensor all = mean_products(functions.flatten(1, 2), functions.flatten(1, 2));
  const int64_t variables = tables.size(1), count = functions.size(2);
  return all.view({-1, variables, count, variables, count}).transpose(2, 3).flatten(3).abs();
}

}  // namespace

at::Tensor pair_statistics(const at::Tensor& tables) {
  const int64_t variables = tables.size(1);
  const Regressions linear = additive_regressions(tables.unsqueeze(2));
  const Regressions additive = additive_regressions(standardized(
      at::stack({tables, (tables - 1.3).tanh(), (1.3 * tables).tanh(), (tables + 1.3).tanh(), magnitude(tables)}, 2)));
  const at::Tensor residuals = at::stack({linear.residuals, additive.residuals, joint_residuals(tables, additive)}, 2);

  // Each scale brings the smallest value that can be told from 0 near to 1, from where asinh is a logarithm.
  constexpr double correlation_scale = 15, gain_scale = 50, improvement_scale = 30;
  const at::Tensor correlations = (correlation_scale * pair_correlations(tables, residuals)).asinh() - 1;
  const at::Tensor gains =
      at::stack({additive.gains, linear.gains, additive.gains - linear.gains, additive.gains - additive.gains.mT()}, 3);
  const at::Tensor log_variances = (residuals.square().mean(3) + least_variance).log();
  const at::Tensor of_first = at::cat({log_variances / 3, (-improvement_scale * log_variances.diff()).asinh()}, 2);
  const at::Tensor is_own = at::eye(variables, tables.options()).unsqueeze(2).expand({tables.size(0), -1, -1, -1});
  return at::cat(
      {correlations, (gain_scale * gains).asinh(), of_first.unsqueeze(2).expand({-1, -1, variables, -1}), is_own}, 3);
}

}  // namespace abrupt::causal
