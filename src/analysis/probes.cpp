#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/core/error.hpp"
#include "abrupt/model/inference.hpp"
#include "analysis/batches.hpp"
#include "analysis/columns.hpp"
#include "analysis/point_clouds.hpp"
#include "analysis/states.hpp"

namespace abrupt::analysis {
namespace {

/// Relative to the states' mean variance. Normalised states lack a direction, so least squares alone is singular.
constexpr double ridge = 1e-6;

struct AffineMap {
  at::Tensor weight;  ///< [width, values]
  at::Tensor bias;
};

/// Ridge regression from sums, so that no state is kept.
class Regression {
 public:
  Regression(int64_t width, int64_t values, const at::TensorOptions& options)
      : x_(at::zeros({width}, options)),
        y_(at::zeros({values}, options)),
        xx_(at::zeros({width, width}, options)),
        xy_(at::zeros({width, values}, options)) {}

  void add(const at::Tensor& states, const at::Tensor& targets) {  // [examples, width], [examples, values]
    count_ += states.size(0);
    x_ += states.sum(0);
    y_ += targets.sum(0);
    xx_.addmm_(states.t(), states);
    xy_.addmm_(states.t(), targets);
  }

  AffineMap solve() const {
    const auto x_mean = x_ / count_;
    const auto y_mean = y_ / count_;
    const auto covariance = xx_ / count_ - x_mean.outer(x_mean);
    // The second term is for states that do not vary: it outweighs the rounding error of the line above.
    const auto penalty = ridge * covariance.diagonal().mean() + 1e-14 * x_mean.square().sum();
    covariance.diagonal().add_(penalty.clamp_min(std::numeric_limits<float>::min()));
    const auto weight = at::linalg_solve(covariance, xy_ / count_ - x_mean.outer(y_mean));
    return {weight, y_mean - x_mean.matmul(weight)};
  }

 private:
  int64_t count_ = 0;
  at::Tensor x_, y_, xx_, xy_;
};

/// Every target and its control side by side, so that one regression a layer serves them all.
struct Stacked {
  Table labels;
  std::vector<int64_t> widths;
  at::Tensor values;  ///< [batch, position, values]
};

Stacked stack_with_controls(const ProbeTargets& targets, const Batch& batch, int64_t test_size) {
  const int64_t size = batch.tokens.size(0);
  Random random(0, "analysis/control");
  const auto test_order = shuffled(test_size, random);
  const auto order = at::cat({test_order, shuffled(size - test_size, random) + test_size});

  Stacked stacked;
  std::vector<at::Tensor> parts;
  for (const auto& [name, target] : targets) {
    if (target.dim() < 2 || target.dim() > 3 || target.sizes().slice(0, 2) != batch.tokens.sizes()) {
      throw InputError("the probes' target ", name, " has shape ", target.sizes(), ", but the tokens have ",
                       batch.tokens.sizes(), ": give one value or one vector a position");
    }
    const auto values = target.detach().to(at::kCPU, at::kDouble).reshape({size, target.size(1), -1});
    for (const bool control : {false, true}) {
      stacked.labels.push_back({{"target", name}, {"control", control}});
      stacked.widths.push_back(values.size(2));
      parts.push_back(control ? values.index_select(0, order) : values);
    }
  }
  stacked.values = at::cat(parts, 2);
  return stacked;
}

/// The map from each hook point's state to `targets`.
std::vector<AffineMap> fit(const Transformer& model, const std::vector<std::string>& hooks, const Batch& batch,
                           const at::Tensor& targets) {
  std::vector<Regression> regressions;
  regressions.reserve(hooks.size());
  for (size_t layer = 0; layer < hooks.size(); ++layer) {
    regressions.emplace_back(model.options().width, targets.size(2), targets.options());
  }
  int64_t begin = 0;
  for (const auto& slice : slices(model, batch)) {
    const auto states = record(model, slice.tokens, hooks);
    const auto wanted = targets.narrow(0, begin, slice.tokens.size(0)).flatten(0, 1);
    for (size_t layer = 0; layer < hooks.size(); ++layer) {
      regressions[layer].add(states.at(hooks[layer]).flatten(0, 1).to(at::kDouble), wanted);
    }
    begin += slice.tokens.size(0);
  }
  std::vector<AffineMap> maps(hooks.size());
  std::ranges::transform(regressions, maps.begin(), &Regression::solve);
  return maps;
}

/// What each map reads from its hook point, [batch, position, values].
std::vector<at::Tensor> read(const Transformer& model, const std::vector<std::string>& hooks, const Batch& batch,
                             const std::vector<AffineMap>& maps) {
  std::vector<std::vector<at::Tensor>> pieces(hooks.size());
  for (const auto& slice : slices(model, batch)) {
    const auto states = record(model, slice.tokens, hooks);
    for (size_t layer = 0; layer < hooks.size(); ++layer) {
      pieces[layer].push_back(states.at(hooks[layer]).to(at::kDouble).matmul(maps[layer].weight) + maps[layer].bias);
    }
  }
  std::vector<at::Tensor> readings(hooks.size());
  std::ranges::transform(pieces, readings.begin(), [](const auto& layer) { return at::cat(layer); });
  return readings;
}

}  // namespace

Table probes(const Transformer& model, const Batch& batch, const ProbeTargets& targets, int64_t test_size) {
  const int64_t size = batch.tokens.size(0);
  if (test_size < 1 || test_size >= size) {
    throw InputError("probes cannot be tested on ", test_size, " of ", size, " sequences and fitted on the rest");
  }
  if (targets.empty()) return {};
  const auto stacked = stack_with_controls(targets, batch, test_size);
  const auto values = stacked.values.to(model.compute().device);
  const auto fit_values = values.slice(0, test_size);
  const auto test_values = values.slice(0, 0, test_size);
  const auto test = sequences(batch, 0, test_size);

  const auto hooks = state_hooks(model);
  const auto readings = read(model, hooks, test, fit(model, hooks, sequences(batch, test_size, size), fit_values));
  const auto errors_of = [&](const at::Tensor& answers) {
    return (answers - test_values).square().split_with_sizes(stacked.widths, 2);
  };
  const auto variances = errors_of(fit_values.mean(at::IntArrayRef{0, 1}));

  Table table;
  for (size_t layer = 0; layer < hooks.size(); ++layer) {
    const auto errors = errors_of(readings[layer]);
    for (size_t target = 0; target < errors.size(); ++target) {
      const auto error = errors[target].mean(2);
      const auto variance = variances[target].mean(2);
      Json row = {{"layer", layer}, {"hook", hooks[layer]}};
      row.update(stacked.labels[target]);
      add_by_group(row, "error", error, test);
      add_by_group(row, "r2", variance - error, test, variance);
      table.push_back(std::move(row));
    }
  }
  return table;
}

ProbeTargets matrix_targets(const Batch& batch, int64_t columns) {
  const auto truth = matrices(batch, columns);
  const auto shown = truth.masked_fill(hidden_entries(batch).view(truth.sizes()), 0);
  const auto first_left = right_singular_vectors(truth.mT()).slice(1, 0, 1);  // [batch, 1, row]
  return {{"masked_row", shown.repeat_interleave(columns, 1)},
          {"entry", batch.targets},
          {"singular_vector", first_left.expand({-1, batch.targets.size(1), -1})}};
}

}  // namespace abrupt::analysis
