#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "abrupt/model/inference.hpp"
#include "analysis/columns.hpp"
#include "matrix_completion/analyses/comparison.hpp"
#include "matrix_completion/analyses/matrices.hpp"
#include "matrix_completion/analyses/posterior.hpp"
#include "matrix_completion/options_json.hpp"
#include "tasks/splits.hpp"

namespace abrupt::analysis {
namespace {

/// Sampling takes time in proportion to matrices × entries × rank.
constexpr int64_t sampling_budget = 1 << 19;

/// The posterior mean's squared error at each entry. It is the product of the errors of two independent chains, which
/// leaves out their own noise.
at::Tensor least_errors(const MatrixCompletionOptions& task, const Sample& sample, const Batch& batch) {
  const at::Tensor shown = with_gaps(batch).contiguous();
  const int64_t count = shown.size(0), entries = shown.size(1);
  const at::Tensor means = at::empty({count, 2, entries}, at::kDouble);
  at::parallel_for(0, count, 1, [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      Random example = sample_random(sample.task_seed, sample.split, index);
      const std::vector<double> factors = draw_factors(example, task);
      for (int64_t chain = 0; chain < 2; ++chain) {
        Random random(sample.task_seed, "posterior", chain, index);
        const std::span<const double> matrix(shown.const_data_ptr<double>() + index * entries, entries);
        std::ranges::copy(posterior_mean(task, matrix, factors, random),
                          means.data_ptr<double>() + (2 * index + chain) * entries);
      }
    }
  });
  return (means - batch.targets.unsqueeze(1)).prod(1);
}

Json row_of(const char* method, const at::Tensor& squared_errors, const Batch& batch) {
  Json row = {{"method", method}, {"matrices", batch.targets.size(0)}};
  add_like_loss(row, "loss", squared_errors, batch);
  return row;
}

}  // namespace

Measure prepare_floors(const MatrixCompletionOptions& task, Sample sample) {
  sample.size = std::min(sample.size, std::max<int64_t>(sampling_budget / (task.rows * task.columns * task.rank), 1));
  const Comparison comparison(task, sample, Json::object());
  const Batch& batch = comparison.batch();
  const Json solver = row_of("nuclear_norm", (comparison.exact() - batch.targets).square(), batch);
  const Json least = row_of("posterior_mean", least_errors(task, sample, batch), batch);
  return [=](const Model& model) -> Table {
    const at::Tensor answers = predict(model, batch.inputs()).cpu().view_as(batch.targets);
    return {row_of("model", (answers - batch.targets).square(), batch), solver, least};
  };
}

Analysis floors_analysis() {
  return on_matrices([](const Subject& subject, const MatrixCompletionOptions& task) {
    return prepare_floors(task, evaluated_sample(subject));
  });
}

}  // namespace abrupt::analysis
