#include <set>
#include <vector>

#include "matrix_completion/analyses/comparison.hpp"
#include "matrix_completion/analyses/matrices.hpp"

namespace abrupt::analysis {

namespace {

/// Its rows by the number of hidden entries, of which each has a part only, are over `by_hidden_size` matrices.
Measure prepare_baseline(const MatrixCompletionOptions& task, const Sample& sample, int64_t by_hidden_size) {
  std::vector<Comparison> comparisons;
  size_t as_trained = 0;
  for (const double probability : std::set{0.1, 0.2, 0.3, 0.4, 0.5, 0.6, task.mask_probability}) {
    if (probability == task.mask_probability) as_trained = comparisons.size();
    MatrixCompletionOptions masked = task;
    masked.mask_probability = probability;
    comparisons.emplace_back(masked, sample, Json{{"mask_probability", probability}, {"penalty", nullptr}});
  }
  for (const double penalty : {0.0005, 0.001, 0.002, 0.005, 0.01}) comparisons[as_trained].add_penalized(penalty);
  const Comparison by_hidden(task, {sample.task_seed, sample.split, by_hidden_size}, Json::object());

  return [=](const Model& model) {
    Table table;
    for (const auto& comparison : comparisons) comparison.add_rows(table, model);
    by_hidden.add_rows_by_hidden(table, model);
    table.push_back(comparisons[as_trained].example(model));
    return table;
  };
}

std::vector<Figure> baseline_figures() {
  return {{.title = "By the number of hidden entries",
           .caption =
               "The error on each hidden entry. A model that reads fixed partners for each entry falls behind the "
               "solver as more of them are hidden.",
           .x = "hidden",
           .y = {"model_loss", "solver_loss"},
           .where = {{"method", "by_hidden"}}}};
}

}  // namespace

Table baseline(const Model& model, const MatrixCompletionOptions& task, const Sample& sample) {
  return prepare_baseline(task, sample, sample.size)({model});
}

Analysis baseline_analysis() {
  Analysis analysis = on_matrices([](const Subject& subject, const MatrixCompletionOptions& task) {
    return prepare_baseline(task, sample_of(subject), evaluated_sample(subject).size);
  });
  analysis.options = "by_hidden";  // so that a table without those rows is measured again
  analysis.figures = baseline_figures();
  return analysis;
}

}  // namespace abrupt::analysis
