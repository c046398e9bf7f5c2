#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

/// Tables whose columns cause one another: x = f(x) + noise, without cycles or hidden causes.
namespace abrupt::causal {

struct Data {
  std::vector<std::string> columns;
  at::Tensor values;  ///< [row, column]. Results are fp64 on the CPU
};

/// Each is a cause and its effect.
using Edges = std::vector<std::pair<std::string, std::string>>;

/// The values at which an intervention holds some columns.
using Assignments = std::map<std::string, double>;

/// `mixed` gives each model one of the first two kinds, at random. `varied` also draws from three rougher kinds of
/// mechanism, and from noise that is not normal.
enum class MechanismKind { linear, fourier, mixed, varied };
enum class GraphKind { erdos_renyi, scale_free, mixed };

struct GeneratorOptions {
  int64_t variables = 10;
  MechanismKind mechanisms = MechanismKind::mixed;
  GraphKind graphs = GraphKind::mixed;
  bool out_of_distribution = false;  ///< wider ranges of weights and scales
};

struct Generated {
  Data data;  ///< with the columns x0, x1, …
  at::Tensor noise;
  Edges edges;
  std::vector<std::string> order;  ///< causes first
};

/// Rows of a random causal model. The same seed with `held` gives the true counterfactuals of those rows.
Generated generate(const GeneratorOptions& options, int64_t rows, uint64_t seed, const Assignments& held = {});

}  // namespace abrupt::causal
