#pragma once

#include <map>

#include "abrupt/run/run.hpp"
#include "methods/causal/tasks/table.hpp"

namespace abrupt::causal {

/// The graph of a run on one table, through its training. Graphs and strengths are [effect, cause].
class LearnedGraph {
 public:
  /// Refuses an experiment whose task is no table. Checkpoints are loaded for `compute`, if that is given.
  LearnedGraph(Run run, const Experiment& experiment, std::optional<Compute> compute = {});

  const TableTask& task() const { return *task_; }
  int64_t last_step() const { return last_step_; }

  /// FiP's own f at a checkpoint, which reads all that it may.
  std::function<at::Tensor(const at::Tensor& rows)> function_at(int64_t step) const;
  /// The mean of |∂f / ∂x| for that function.
  const at::Tensor& strengths_at(int64_t step);

  /// At the last checkpoint, the edges that were given, or else those that held-out rows show. An earlier checkpoint
  /// has the ones among them that have reached half of their last strength.
  at::Tensor edges_at(int64_t step);

 private:
  at::Tensor test_edges() const;
  /// The edges of a fit of the same table and order that holds out the usual share of the rows, and is not kept.
  at::Tensor edges_of_new_fit() const;

  Run run_;
  std::optional<Compute> compute_;
  std::shared_ptr<const TableTask> task_;
  int64_t last_step_;
  bool is_given_;
  at::Tensor last_edges_;
  std::map<int64_t, at::Tensor> strengths_;
};

}  // namespace abrupt::causal
