#include "analysis/built_in.hpp"
#include "signals/objective.hpp"

namespace abrupt::analysis {

namespace {

std::vector<Figure> gradient_noise_figures() {
  return {{.title = "Signal and noise of the gradient",
           .caption = "The squared norm of the true gradient, and the variance of one example's. Their ratio is the "
                      "batch size at which they match.",
           .y = {"signal", "noise"},
           .log_y = true}};
}

}  // namespace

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
  return {.prepare = prepare, .figures = gradient_noise_figures(), .on_request = true};
}

}  // namespace abrupt::analysis
