#include "abrupt/methods/quantization/quantize_run.hpp"

#include "abrupt/run/bound_interventions.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "config/parts.hpp"
#include "core/device.hpp"
#include "io/files.hpp"
#include "methods/quantization/calibration.hpp"
#include "methods/quantization/quantized.hpp"
#include "model/transformer/options_json.hpp"
#include "run/checkpoint.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/measuring.hpp"
#include "run/start.hpp"
#include "run/summary.hpp"

namespace abrupt {

Run quantize(const Run& run, const std::filesystem::path& folder, const QuantizeOptions& options,
             const Monitor& monitor) {
  const Json settings = solvers::to_json(options.quantization);
  if (options.examples.value_or(1) < 1) throw InputError("quantizing needs 1 example or more to fit to");
  run_folder::protect(folder);
  require_vacant(folder);
  const int64_t step = options.step ? *options.step : run.last_checkpoint();
  Experiment experiment = measuring_experiment(run, options.overrides);
  if (!has_data(experiment)) throw InputError(run.folder(), " has no text to fit to; give it one with task.path");
  const Compute compute = measuring_compute(run, experiment, options.overrides, monitor.on_warning);
  const Experiment then = segment_to(history_of(run), step).experiment;
  if (!sets_interventions(options.overrides)) experiment.train.interventions = then.train.interventions;
  take_depth_from(to_json(then), experiment);
  experiment.train.steps = step;
  experiment.train.eval_every = experiment.train.checkpoint_every = std::vector{step};
  experiment.precision = Precision::fp32;
  experiment = resolved(experiment, compute.device);
  const ComputeScope threads(measuring_threads(experiment));
  const Batch held_out = evaluation_data(experiment);

  std::optional<Model> model = run.model_at(step, compute_of(experiment, compute.device)).bare();
  const int64_t examples = options.examples.value_or(calibration_examples(*model, held_out.targets.size(1)));
  const Batch calibration =
      training_batch(*make_task(experiment), experiment.data_seed.value_or(experiment.seed), 0, examples);
  const Weights stored = quantize_weights(*model, calibration.inputs(), options.quantization, monitor);
  const Interventions interventions =
      bound(in_force(experiment.train.interventions, step), experiment, model->compute());
  const Json before = evaluate(*model, held_out, interventions);
  const Dimensions dimensions = model->dimensions();
  model.reset();  // which makes room for the quantized one
  model = unpacked_model(parse_model(experiment.model, dimensions), dimensions, compute, options.quantization,
                         [&](const std::string& name) { return stored.at(name); });
  Json row = {{"step", step}};
  row.update(evaluate(*model, held_out, interventions));
  for (const auto& [metric, value] : before.items()) row["unquantized/" + metric] = value;

  create_folder(folder);
  const FolderLock lock(folder, monitor.on_warning);
  start_run(folder, to_json(experiment), [&] {
    Checkpoint(folder, step).write({.step = step}, stored, {});
    MetricsLog log(folder, 0);
    log.append(row);
    log.sync();
    const Json origin = {
        {"run", canonical(run.folder()).string()}, {"step", step}, {"examples", examples}, {"options", settings}};
    return new_record({{0, experiment}}, compute.device, {{"quantized", origin}});
  });
  Run quantized(folder, run.registry(), monitor.on_warning);
  write_summary(quantized, RunStatus::finished);
  return quantized;
}

}  // namespace abrupt
