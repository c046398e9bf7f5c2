#include "abrupt/model/inference.hpp"
#include "abrupt/model/interventions.hpp"
#include "abrupt/run/run.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "core/device.hpp"
#include "core/names.hpp"
#include "io/json_files.hpp"
#include "io/safetensors.hpp"
#include "run/layout.hpp"
#include "run/record.hpp"
#include "tasks/answers.hpp"

namespace abrupt::command {
namespace {

/// The run's experiment with changes that trained weights can take.
Experiment changed_experiment(const Run& stored, const Overrides& overrides) {
  for (const std::string& change : overrides) {
    const auto is_about = [&](const char* start) { return change.starts_with(start); };
    if (std::ranges::none_of(
            std::array{"task.", "task=", "train.eval_size=", "device=", "precision=", "kernels=", "threads="},
            is_about)) {
      throw InputError("cannot set ", change,
                       ": eval takes task.KEY, train.eval_size, device, precision, kernels and threads");
    }
  }
  const Experiment experiment = parse_experiment(to_json(stored.experiment()), overrides, stored.registry());
  const Dimensions trained = make_task(stored.experiment())->info().dimensions;
  const Dimensions asked = make_task(experiment)->info().dimensions;
  const int64_t positions = experiment.model.positions.value_or(trained.positions);
  if (asked.positions > positions) {
    throw InputError("that task has sequences of ", asked.positions, ", but the model has ", positions,
                     " positions; train with a larger model.positions");
  }
  if (asked.vocabulary != trained.vocabulary || asked.outputs != trained.outputs) {
    throw InputError("that task has ", asked.vocabulary, " tokens and ", asked.outputs, " outputs, but the model has ",
                     trained.vocabulary, " and ", trained.outputs);
  }
  return experiment;
}

Interventions load_interventions(const std::string& file) {
  const Json list = read_json(file);
  return naming(file, [&] { return parse_interventions(list); });
}

}  // namespace

Status run(const Eval& arguments, const Context& context) {
  if (!arguments.out.empty()) run_folder::protect(arguments.out);
  const Run stored(arguments.run, context.registry, warn);
  const Experiment experiment = changed_experiment(stored, arguments.overrides);
  const ComputeScope threads(measuring_threads(experiment));
  const int64_t step = arguments.step ? *arguments.step : stored.last_checkpoint();
  const History history = history_of(stored);
  const Interventions interventions = arguments.interventions.empty()
                                          ? segment_to(history, step).experiment.train.interventions
                                          : load_interventions(arguments.interventions);

  const auto sets_device = [](const std::string& change) { return change.starts_with("device="); };
  const c10::Device device = std::ranges::any_of(arguments.overrides, sets_device) ? find_device(experiment.device)
                                                                                   : recorded_device(stored, warn);
  const Transformer model = stored.model_at(step, compute_of(experiment, device));
  const Batch data = evaluation_data(experiment, arguments.split);
  // Means are those of the run's own held-out data, whatever is being measured, unless that has another length.
  const at::Tensor sample = interventions.empty() ? data.tokens : stored.held_out().tokens;
  const Hooks hooks = to_hooks(interventions, model, sample.size(1) == data.tokens.size(1) ? sample : data.tokens);
  const Answers answers = answer(model, data, hooks);

  if (!arguments.out.empty()) {
    NamedTensors tensors =
        arguments.record.empty() ? Activations() : record(model, data.tokens, arguments.record, hooks);
    tensors.insert({{"tokens", data.tokens}, {"targets", data.targets}, {"predictions", answers.predictions}});
    if (answers.decoded.defined()) tensors["decoded"] = answers.decoded;
    if (arguments.logits) tensors["logits"] = predict(model, data.tokens, hooks);
    write_safetensors(arguments.out, tensors);
  }
  Json row = {{"step", step}};
  row.update(summarize(answers, data));
  print_result(row, context);
  return success;
}

}  // namespace abrupt::command
