#pragma once

#include <functional>

#include "abrupt/causal/causal.hpp"
#include "tasks/causal_generator.hpp"

namespace abrupt::causal {

/// What `Mechanisms` needs of FiP or of Cond-FiP. Tensors are on the CPU.
struct Mechanisms::Parts {
  Data table;
  Scale scale;
  /// f between standardised rows, [row, column] in fp32. Gradients flow through it.
  std::function<at::Tensor(const at::Tensor& rows)> function;
  at::Tensor graph_rows;  ///< standardised
  /// The table's noise in its own units, if that is not simply x − f(x).
  std::function<at::Tensor()> noise{};
};

Mechanisms::Parts fitted_parts(const Run& run, std::optional<int64_t> step);
Mechanisms::Parts inferred_parts(const Data& data, const Edges& graph, const std::optional<Run>& run);

}  // namespace abrupt::causal
