#pragma once

#include "methods/causal/regression.hpp"

namespace abrupt::causal {

/// More rows would show the small errors of the fit itself as edges.
constexpr int64_t most_test_rows = 1000;

/// The edges among `candidates` that `rows` show. Graphs are bool [effect, cause]. The rows are standardised, and the
/// fit `f` must not have seen them.
///
/// An edge is shown if its cause explains a part of the effect that the other candidates leave. Whatever `f` has
/// learned, and whatever the distributions, two independent columns get an edge with a chance of at most 1 in 50.
at::Tensor shown_edges(const RowFunction& f, const at::Tensor& candidates, const at::Tensor& rows);

}  // namespace abrupt::causal
