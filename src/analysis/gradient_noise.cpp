#include "analysis/built_in.hpp"
#include "signals/objective.hpp"

namespace abrupt::analysis {

Analysis gradient_noise_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    const int64_t size = signals::first_examples(subject.data(64), 64, 2048).targets.size(0);
    return [size, experiment = subject.experiment(), task = task_of(subject)](const Model& model) {
      const signals::Objective objective(model, experiment, experiment.kernels);
      Json row = gradient_noise(objective.on_random_batches(task, "train", size), objective.values(), size);
      row["batch_size"] = experiment.train.batch_size;
      return Table{row};
    };
  };
  return {.prepare = prepare, .on_request = true};
}

}  // namespace abrupt::analysis
