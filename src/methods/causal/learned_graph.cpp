#include "methods/causal/learned_graph.hpp"

#include <ATen/TensorOperators.h>

#include <algorithm>

#include "abrupt/methods/causal/causal.hpp"
#include "io/temporary_folder.hpp"
#include "methods/causal/edge_test.hpp"
#include "solvers/derivatives.hpp"
#include "tasks/splits.hpp"

namespace abrupt::causal {
namespace {

/// The task `causal_table` has the key `graph`, and `random_causal_table` the key `given`.
bool gives_graph(const Json& task) {
  return !task.value("graph", Json()).is_null() || task.value("given", "") == "graph";
}

}  // namespace

LearnedGraph::LearnedGraph(Run run, const Experiment& experiment, std::optional<Compute> compute)
    : run_(std::move(run)),
      compute_(compute),
      task_(std::dynamic_pointer_cast<const TableTask>(std::shared_ptr<const Task>(make_task(experiment)))),
      last_step_(run_.last_checkpoint()),
      is_given_(gives_graph(to_json(experiment).at("task"))) {
  if (!task_)
    throw InputError(run_.folder(), " is not fitted to a table: its task is ", run_.config().at("task").at("type"));
}

RowFunction LearnedGraph::function_at(int64_t step) const {
  return task_->mechanisms_of(compute_ ? run_.model_at(step, *compute_) : run_.model_at(step));
}

const at::Tensor& LearnedGraph::strengths_at(int64_t step) {
  at::Tensor& strengths = strengths_[step];
  if (!strengths.defined())
    strengths = solvers::mean_absolute_jacobian(function_at(step), task_->graph_rows()).to(at::kDouble);
  return strengths;
}

at::Tensor LearnedGraph::edges_at(int64_t step) {
  if (!last_edges_.defined()) last_edges_ = is_given_ ? task_->problem().causes : test_edges();
  return step == last_step_ ? last_edges_ : last_edges_ & (strengths_at(step) >= strengths_at(last_step_) / 2);
}

at::Tensor LearnedGraph::test_edges() const {
  // Too few rows would miss plain edges. The fits of release 0.1.0 held out only a tenth of a small table.
  constexpr int64_t ample_rows = 100;
  const int64_t rows = std::min(split_size(task_->info(), "held_out").value_or(0), most_test_rows);
  if (rows < std::min(ample_rows, task_->problem().data.values.size(0) / 3)) return edges_of_new_fit();

  std::vector<Example> examples;
  examples.reserve(rows);
  for (int64_t index = 0; index < rows; ++index) examples.push_back({index, sample_random(0, "held_out", index)});
  return shown_edges(function_at(last_step_), task_->problem().causes, task_->batch("held_out", examples).targets);
}

at::Tensor LearnedGraph::edges_of_new_fit() const {
  const Problem& problem = task_->problem();
  FitOptions options = {.overrides = {"device=cpu", "threads=1"}};
  const at::Tensor causes_first = problem.causes.sum(1).argsort();  // each column may read all earlier ones
  for (const at::Tensor& column : causes_first.unbind())
    options.order.push_back(problem.data.columns.at(column.item<int64_t>()));
  const TemporaryFolder folder;
  const Run refitted = fit(problem.data, folder.path() / "fit", options);
  return LearnedGraph(refitted, refitted.experiment()).test_edges();
}

}  // namespace abrupt::causal
