#pragma once

#include <functional>
#include <memory>

#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"
#include "methods/causal/tasks/generator.hpp"
#include "methods/causal/tasks/graph.hpp"

namespace abrupt::causal {

/// A copy in fp64 on the CPU. Refuses a table that cannot be fitted, and says why.
Data checked(const Data& data);
/// Asks only for finite numbers in a column for each name.
Data checked_cells(const Data& data);

/// What is known of a table before it is fitted. Graphs are bool [effect, cause].
struct Problem {
  Data data;
  at::Tensor causes;   ///< what each variable may read
  at::Tensor truth{};  ///< the true graph, if that is known
  at::Tensor noise{};  ///< likewise
};

/// Each example is a standardised row, and each of its cells is to be predicted from those that may cause it.
class TableTask : public Task {
 public:
  TableTask(Problem problem, double held_out_fraction, uint64_t seed);

  /// The last one that was made is kept under its `key`, since a config is read again and again.
  static std::unique_ptr<Task> remembered(const Json& key, const std::function<TableTask()>& make);

  TaskInfo info() const override { return info_; }
  Batch batch(const std::string& split, std::span<Example> examples) const override;
  Relations relations(const Batch& batch) const override;

  const Problem& problem() const { return problem_; }
  const Scale& scale() const { return scale_; }
  /// A model's f between standardised rows on the CPU, computed in fp32. Gradients flow through it.
  std::function<at::Tensor(const at::Tensor& rows)> mechanisms_of(const Model& model) const;
  /// The standardised rows over which the strength of an edge is a mean.
  at::Tensor graph_rows() const;

 private:
  at::Tensor rows_of(const std::string& split) const;
  double linear_fit_loss() const;

  Problem problem_;
  Scale scale_;
  at::Tensor rows_;  // standardised and shuffled, the held-out ones first
  int64_t held_out_;
  TaskInfo info_;
};

/// How many rows the strengths of the edges between that many variables are taken over, at most.
int64_t most_graph_rows(int64_t variables);

constexpr const char* table_type = "causal_table";
constexpr const char* stored_values = "values";  ///< the name of a table in a safetensors file

/// The type `causal_table`. In place of a safetensors file it reads `copy`, if that has the config's fingerprint.
std::function<std::unique_ptr<Task>(Fields&, uint64_t)> table_reader(std::function<at::Tensor()> copy = {});

std::string fingerprint_of(const at::Tensor& values);

}  // namespace abrupt::causal
