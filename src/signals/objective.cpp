#include "signals/objective.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros_like.h>

#include "abrupt/tasks/evaluate.hpp"
#include "config/parts.hpp"
#include "tasks/batches.hpp"
#include "tasks/splits.hpp"

namespace abrupt::signals {

Objective::Objective(const Model& model, const Experiment& experiment, Kernels kernels)
    : model_(model.clone({model.compute().device, Precision::fp32, kernels})) {
  for (const Parameter& parameter : model_.parameters()) {
    if (!is_frozen(parameter, experiment.train)) trained_.emplace_back(parameter).value.requires_grad_();
  }
}

solvers::Tensors Objective::values(std::optional<Component> component) const {
  solvers::Tensors tensors;
  for (const Parameter& parameter : trained_) {
    if (component.value_or(parameter.component) == parameter.component) tensors.push_back(parameter.value);
  }
  return tensors;
}

at::Tensor Objective::losses(const Batch& batch) const {
  const at::AutoGradMode with_gradients(true);
  return target_losses(model_.forward(batch.inputs()), batch);
}

solvers::Operator Objective::hessian(const Batch& batch) const {
  // A gradient's graph keeps some 30 floats for each position and unit of a block's width.
  constexpr int64_t most_units = 1 << 24;
  const ModelSizes sizes = model_.architecture().model_sizes();
  const int64_t units = sizes.width * sizes.layers;
  const int64_t size = batch.targets.size(0), length = batch.targets.size(1);
  const int64_t at_once = std::max<int64_t>(most_units / length / (units + model_.dimensions().outputs / 4 + 1), 1);
  const auto of_part = [*this, batch, at_once, whole = weight_of(batch)](int64_t first) {
    const at::AutoGradMode with_gradients(true);
    const Batch part = sequences(batch, first, first + at_once);
    return solvers::hessian_of(
        mean_loss(model_.forward(part.inputs()), part) * (whole > 0 ? weight_of(part) / whole : 0), values());
  };
  if (size <= at_once) return of_part(0);
  return [=](const at::Tensor& vector) {
    at::Tensor sum = at::zeros_like(vector);
    for (int64_t first = 0; first < size; first += at_once) sum += of_part(first)(vector);
    return sum;
  };
}

BatchLoss Objective::on_random_batches(const std::shared_ptr<const Task>& task, const std::string& split,
                                       int64_t size) const {
  const std::optional<int64_t> set_size = split_size(task->info(), split);
  return [=, model = model_, drawn = std::make_shared<std::map<int64_t, Batch>>()](int64_t number) {
    if (!drawn->contains(number)) {
      std::vector<Example> examples;
      for (int64_t i = 0; i < size; ++i) {
        Random random(0, "measurement", number, i);
        const int64_t index = set_size ? random.below(*set_size) : number * size + i;
        examples.push_back({index, random});
      }
      drawn->emplace(number, task->batch(split, examples));
    }
    const Batch& batch = drawn->at(number);
    return mean_loss(model.forward(batch.inputs()), batch, model.compute().kernels);
  };
}

Batch first_examples(const Batch& batch, int64_t examples, int64_t positions) {
  return sequences(batch, 0, std::clamp<int64_t>(positions / batch.targets.size(1), 1, examples));
}

}  // namespace abrupt::signals
