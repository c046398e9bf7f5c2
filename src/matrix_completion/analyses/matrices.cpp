#include "matrix_completion/analyses/matrices.hpp"

#include "matrix_completion/options_json.hpp"

namespace abrupt::analysis {

std::optional<MatrixCompletionOptions> matrix_options(const Task& task) {
  const auto* matrix_completion = dynamic_cast<const MatrixCompletion*>(&task);
  return matrix_completion != nullptr ? std::optional(matrix_completion->options()) : std::nullopt;
}

Analysis on_matrices(const std::function<Measure(const Subject&, const MatrixCompletionOptions&)>& prepare) {
  const auto prepare_for_split = [=](const Subject& subject) {
    const MatrixCompletionOptions task = matrix_options(*task_of(subject)).value_or(MatrixCompletionOptions());
    if (!task.sizes.empty() && subject.split == "train") {
      throw InputError("the split train mixes matrices of several sizes; analyse held_out or one size, such as ",
                       task.rows, "x", task.rows);
    }
    return prepare(subject, matrices_in(task, subject.split));
  };
  const auto why_not_applicable = [](const Subject& subject) {
    return matrix_options(*task_of(subject))
               ? ""
               : "it reads input and output as one matrix of real numbers, so it needs matrix_completion";
  };
  return {.prepare = prepare_for_split, .why_not_applicable = why_not_applicable};
}

Sample sample_of(const Subject& subject) {
  // The split of one of several sizes is the held-out split of a task of that size.
  return {.task_seed = subject.experiment().task.at("seed").get<uint64_t>(),
          .split = subject.split == "train" ? "train" : "held_out"};
}

Sample evaluated_sample(const Subject& subject) {
  Sample sample = sample_of(subject);
  sample.size = subject.experiment().train.eval_size;
  return sample;
}

MatrixCompletion task_with_columns(const Batch& batch, int64_t columns) {
  return MatrixCompletion({.rows = matrices(batch, columns).size(1), .columns = columns, .rank = 1});
}

ProbeTargets matrix_targets(const Batch& batch, int64_t columns) {
  return task_with_columns(batch, columns).probe_targets(batch);
}

}  // namespace abrupt::analysis
