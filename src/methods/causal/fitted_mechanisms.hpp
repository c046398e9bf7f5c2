#pragma once

#include <functional>

#include "abrupt/methods/causal/causal.hpp"
#include "methods/causal/regression.hpp"
#include "methods/causal/tasks/generator.hpp"

namespace abrupt::causal {

/// What `Mechanisms` needs of FiP or of Cond-FiP. Tensors are on the CPU.
struct Mechanisms::Parts {
  Data table;
  Scale scale;
  at::Tensor parents;  ///< bool [effect, cause]: all that `function` reads
  /// f of some columns at standardised rows in fp32, as [row, effect] in fp64. Gradients flow through it.
  std::function<at::Tensor(const at::Tensor& rows, const Places& effects)> function;
  /// The table's noise in its own units, if that is not simply x − f(x).
  std::function<at::Tensor()> noise{};

  /// The indices of the rows that stand for the table: all of a small one, and a random part of a large one.
  at::Tensor typical_rows() const;
};

/// From a checkpoint of a fit, by default its last.
Mechanisms::Parts fitted_parts(const Run& run, std::optional<int64_t> step);
/// From a fit that is not kept.
Mechanisms::Parts fitted_parts(const Data& data, const Edges& graph, const Monitor& monitor);
/// From Cond-FiP.
Mechanisms::Parts inferred_parts(const Data& data, const Edges& graph, const std::optional<Run>& run);

}  // namespace abrupt::causal
