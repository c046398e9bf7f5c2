#pragma once

#include "abrupt/solvers/landscape.hpp"
#include "solvers/derivatives.hpp"

namespace abrupt::solvers {

/// What some steps of Lanczos have found of a symmetric operator. All but `basis` are fp64 on the CPU.
struct Ritz {
  at::Tensor values;       ///< rising
  at::Tensor residuals;    ///< of each: an eigenvalue lies within that distance
  at::Tensor coordinates;  ///< [step, value], of their vectors in the basis
  at::Tensor basis;        ///< [step, size], orthonormal

  /// Of the value at `index`, which may count from the end.
  at::Tensor vector(int64_t index) const;
  /// Whether its residual is within `tolerance` of the largest value, and its likely error a tenth of that of its own.
  bool has_converged(int64_t index, double tolerance) const;
};

/// With full reorthogonalisation. It stops early once `is_done`, the space is exhausted, or the basis fills 4 GB on a
/// CPU or a quarter of a GPU's memory.
Ritz lanczos(const Operator& product, const at::Tensor& start, int64_t steps,
             const std::function<bool(const Ritz&)>& is_done = {});

/// Until the top value has converged, from a random vector shaped like `like`.
Ritz top_of(const Operator& product, const at::Tensor& like, const CurvatureOptions& options = {});

/// What `curvature` gives, for any symmetric operator on vectors like `like`.
Json spectrum_of(const Operator& product, const at::Tensor& like, const CurvatureOptions& options);

}  // namespace abrupt::solvers
