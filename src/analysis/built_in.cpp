#include "analysis/built_in.hpp"

#include <functional>

#include "abrupt/analysis/analyze.hpp"
#include "analysis/prepared.hpp"
#include "analysis/states.hpp"
#include "run/first_weights.hpp"
#include "tasks/matrix_completion_json.hpp"

namespace abrupt {

Batch Subject::data(std::optional<int64_t> size) const {
  Experiment experiment = run.experiment();
  experiment.train.eval_size = size.value_or(experiment.train.eval_size);
  return evaluation_data(experiment, split);
}

namespace analysis {
namespace {

constexpr int64_t probes_fitted_on = 2048;
constexpr int64_t probes_tested_on = 256;

/// The matrices of the subject's split, if its task is matrix completion.
std::optional<MatrixCompletionOptions> matrices_of(const Subject& subject) {
  const auto task = matrix_options(*make_task(subject.run.experiment()));
  if (!task) return std::nullopt;
  if (!task->sizes.empty() && subject.split == "train") {
    throw InputError("the split train mixes matrices of several sizes; analyse held_out or one size, such as ",
                     task->rows, "x", task->rows);
  }
  return matrices_in(*task, subject.split);
}

std::optional<int64_t> columns_of(const Subject& subject) {
  const auto task = matrices_of(subject);
  return task ? std::optional(task->columns) : std::nullopt;
}

Sample sample_of(const Subject& subject) {
  // The split of one of several sizes is the held-out split of a task of that size.
  return {.task_seed = subject.run.config().at("task").at("seed").get<uint64_t>(),
          .split = subject.split == "train" ? "train" : "held_out"};
}

/// The matrices on which the metrics are taken.
Sample evaluated_sample(const Subject& subject) {
  Sample sample = sample_of(subject);
  sample.size = subject.run.experiment().train.eval_size;
  return sample;
}

/// The analysis of a function of the model and the given arguments.
template <class Function, class... Arguments>
Measure with(Function function, const Arguments&... arguments) {
  return [=](const Transformer& model) { return function(model, arguments...); };
}

Analysis on_matrices(const std::function<Measure(const Subject&, const MatrixCompletionOptions&)>& prepare) {
  return {.prepare =
              [=](const Subject& subject) {
                return prepare(subject, matrices_of(subject).value_or(MatrixCompletionOptions()));
              },
          .objection =
              [](const Task& task) {
                return matrix_options(task)
                           ? ""
                           : "it reads input and output as one matrix of real numbers, so it needs matrix_completion";
              }};
}

/// Made again, since the checkpoint of step 0 may be gone.
Transformer first_weights(const Subject& subject) {
  Transformer model = subject.final_model.clone();
  FirstWeights(subject.run).fill(model);
  return model;
}

std::map<std::string, Analysis> built_in() {
  using Matrices = const MatrixCompletionOptions&;
  std::map<std::string, Analysis> all;
  all["attention"].prepare = [](const Subject& subject) {
    return with(attention, subject.data(), columns_of(subject));
  };
  all["ablation"].prepare = [](const Subject& subject) { return with(ablation, subject.data(), columns_of(subject)); };
  all["transplant"].prepare = [](const Subject& subject) {
    return with(transplant, subject.final_model, subject.data());
  };
  all["geometry"].prepare = [](const Subject& subject) {
    return prepare_geometry(first_weights(subject), subject.final_model, subject.data());
  };
  all["copying"] = on_matrices([](const Subject& subject, Matrices) { return with(copying, subject.data()); });
  all["patching"] = on_matrices([](const Subject& subject, Matrices) { return with(patching, subject.data()); });
  all["probes"] = on_matrices([](const Subject& subject, Matrices task) {
    const auto batch = subject.data(probes_tested_on + probes_fitted_on);
    return with(probes, batch, matrix_targets(batch, task.columns), probes_tested_on);
  });
  all["embeddings"].prepare = [](const Subject& subject) {
    return prepare_embeddings(subject.final_model, subject.data(), columns_of(subject));
  };
  all["embeddings"].objection = [](const Task& task) {
    const Dimensions dimensions = task.info().dimensions;
    const bool fits = matrix_options(task) || dimensions.causal || dimensions.masked_language;
    return fits ? "" : "it needs matrix_completion, text or a causal task";
  };
  all["baseline"] = on_matrices([](const Subject& subject, Matrices task) {
    return prepare_baseline(task, sample_of(subject), evaluated_sample(subject).size);
  });
  all["baseline"].options = "by_hidden";  // so that a table without those rows is measured again
  all["floors"] = on_matrices(
      [](const Subject& subject, Matrices task) { return prepare_floors(task, evaluated_sample(subject)); });
  all["generalization"] = on_matrices([](const Subject& subject, Matrices task) {
    return prepare_generalization(task, sample_of(subject), longest_sequence(subject.final_model));
  });
  for (const char* name : {"transplant", "geometry", "embeddings"}) all[name].uses_final_model = true;
  return all;
}

}  // namespace

std::optional<MatrixCompletionOptions> matrix_options(const Task& task) {
  const auto* matrix_completion = dynamic_cast<const MatrixCompletion*>(&task);
  return matrix_completion != nullptr ? std::optional(matrix_completion->options()) : std::nullopt;
}

std::map<std::string, Analysis> known(const Registry& registry) {
  auto all = registry.analyses;
  all.merge(built_in());
  return all;
}

}  // namespace analysis
}  // namespace abrupt
