#include "abrupt/run/evaluate_checkpoint.hpp"

#include <ATen/TensorOperators.h>

#include "abrupt/model/inference.hpp"
#include "abrupt/run/bound_interventions.hpp"
#include "core/device.hpp"
#include "io/safetensors.hpp"
#include "run/machine.hpp"
#include "run/measuring.hpp"
#include "run/outputs.hpp"
#include "tasks/answers.hpp"

namespace abrupt {
namespace {

NamedTensors tensors_of(const Batch& batch) {
  NamedTensors tensors = {{"tokens", batch.tokens},
                          {"features", batch.features},
                          {"attention_mask", batch.attention_mask},
                          {"targets", batch.targets},
                          {"weights", batch.weights}};
  std::erase_if(tensors, [](const auto& entry) { return !entry.second.defined(); });
  return tensors;
}

NamedTensors tensors_of(const Answers& answers, const Batch& batch) {
  const at::Tensor losses = answers.losses.cpu();
  NamedTensors tensors = {
      {"predictions", answers.predictions},
      {"target_losses", losses},
      {"losses", batch.weights.defined() ? (losses * batch.weights).sum(1) / batch.weights.sum(1) : losses.mean(1)}};
  if (answers.decoded.defined()) tensors["decoded"] = answers.decoded;
  return tensors;
}

}  // namespace

Json evaluate_checkpoint(const Run& run, const EvalOptions& options, const Warn& warn) {
  if (options.out.empty() && (options.logits || !options.record.empty()))
    throw InputError("activations and logits need a file to go to");
  if (!options.out.empty()) require_replaceable(options.out, "eval", options.force);
  const Experiment experiment = measuring_experiment(run, options.overrides);
  const ComputeScope threads(measuring_threads(experiment));
  const int64_t step = options.step ? *options.step : run.last_checkpoint();
  const Model model = run.model_at(step, measuring_compute(run, experiment, options.overrides, warn)).bare();
  const Interventions asked = options.interventions.value_or(
      (sets_interventions(options.overrides) ? experiment : segment_to(history_of(run), step).experiment)
          .train.interventions);
  const Interventions interventions = bound(in_force(asked, step), experiment, model.compute());
  const Batch data = evaluation_data(experiment, options.split);

  // Means are those of the run's own held-out data, whatever is being measured, unless that has another length.
  const Inputs inputs = data.inputs(), own = interventions.empty() ? inputs : run.held_out().inputs();
  const Inputs& sample = own.length() == inputs.length() ? own : inputs;
  const Hooks hooks = to_hooks(interventions, model, sample);
  const Answers answers = answer(model, data, hooks);

  if (!options.out.empty()) {
    NamedTensors tensors = tensors_of(data);
    tensors.merge(tensors_of(answers, data));
    if (!options.record.empty()) tensors.merge(record(model, inputs, options.record, hooks));
    if (options.logits) tensors["logits"] = predict(model, inputs, hooks);
    write_safetensors(options.out, tensors, "eval");
  }
  Json row = {{"step", step}};
  row.update(summarize(answers, data));
  return row;
}

void write_batch(const Batch& batch, const std::filesystem::path& file, bool force) {
  require_replaceable(file, "batch", force);
  write_safetensors(file, tensors_of(batch), "batch");
}

}  // namespace abrupt
