#include "matrix_completion/analyses/comparison.hpp"

#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_svdvals.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "abrupt/matrix_completion/nuclear_norm.hpp"
#include "abrupt/model/inference.hpp"
#include "analysis/columns.hpp"
#include "matrix_completion/structure.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// Matrices of the task's `rows` and `columns`, even if it mixes sizes.
Batch draw(MatrixCompletionOptions task, const Sample& sample) {
  task.sizes.clear();
  return fixed_sample(MatrixCompletion(task), sample.task_seed, sample.split, sample.size);
}

}  // namespace

at::Tensor with_gaps(const Batch& batch) {
  return batch.targets.to(at::kDouble).masked_fill(hidden_entries(batch), std::numeric_limits<double>::quiet_NaN());
}

Comparison::Comparison(const MatrixCompletionOptions& task, const Sample& sample, Json labels)
    : task_(task), labels_(std::move(labels)), batch_(draw(task, sample)) {
  exact_ = solve(0);
  rows_.push_back(row("copying", with_gaps(batch_).nan_to_num(0)));
  rows_.push_back(row("truth", batch_.targets));
}

void Comparison::add_penalized(double penalty) {
  solve(penalty);
  rows_.back()["penalty"] = penalty;
}

at::Tensor Comparison::solve(double penalty) {
  auto completed = with_gaps(batch_).contiguous();
  const auto converged = at::empty({completed.size(0)}, at::kDouble);
  const int64_t entries = completed.size(1);
  at::parallel_for(0, completed.size(0), 1, [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      double* place = completed.data_ptr<double>() + index * entries;
      const auto solution =
          minimize_nuclear_norm({task_.rows, task_.columns, {place, place + entries}}, {.penalty = penalty});
      std::ranges::copy(solution.completed.entries, place);
      converged.data_ptr<double>()[index] = solution.converged ? 1 : 0;
    }
  });
  rows_.push_back(row(penalty > 0 ? "penalized" : "exact", completed));
  rows_.back()["converged"] = converged.mean().item<double>();
  return completed;
}

Json Comparison::row(const char* method, const at::Tensor& answers) const {
  const auto values = answers.to(at::kCPU, at::kDouble).view(batch_.targets.sizes());
  Json result = {{"method", method}};
  result.update(labels_);
  add_by_group(result, "loss", (values - batch_.targets).square(), batch_);
  add_mean(result, "nuclear_norm", at::linalg_svdvals(values.view({-1, task_.rows, task_.columns})).sum(1));
  result["converged"] = nullptr;
  return result;
}

void Comparison::add_rows(Table& table, const Model& model) const {
  table.push_back(row("model", predict(model, batch_.inputs())));
  table.insert(table.end(), rows_.begin(), rows_.end());
}

void Comparison::add_rows_by_hidden(Table& table, const Model& model) const {
  const at::Tensor hidden = hidden_entries(batch_), counts = hidden.sum(1);
  const auto mean_errors = [&](const at::Tensor& answers) {
    return ((answers.cpu().view_as(hidden) - batch_.targets).square() * hidden).sum(1) / counts;
  };
  const at::Tensor of_model = mean_errors(predict(model, batch_.inputs())), of_solver = mean_errors(exact_);
  for (int64_t count = 1; count <= hidden.size(1); ++count) {
    const at::Tensor chosen = counts == count;
    if (!chosen.any().item<bool>()) continue;
    Json& row = table.emplace_back(
        Json{{"method", "by_hidden"}, {"hidden", count}, {"matrices", chosen.sum().item<int64_t>()}});
    add_mean(row, "model_loss", of_model.masked_select(chosen));
    add_mean(row, "solver_loss", of_solver.masked_select(chosen));
  }
}

Json Comparison::example(const Model& model) const {
  const auto typical = hidden_entries(batch_).sum(1) >= task_.mask_probability * (task_.rows * task_.columns);
  const auto index = typical.to(at::kLong).argmax().item<int64_t>();
  const auto chosen = sequences(batch_, index, index + 1);
  const auto matrix = [&](const at::Tensor& values) { return rounded(values.view({task_.rows, task_.columns}), 3); };
  return {{"method", "example"},
          {"mask_probability", task_.mask_probability},
          {"truth", matrix(chosen.targets)},
          {"input", matrix(with_gaps(chosen))},
          {"model", matrix(predict(model, chosen.inputs()))},
          {"solver", matrix(exact_[index])}};
}

}  // namespace abrupt::analysis
