#include "abrupt/hugging_face/import.hpp"

#include <c10/util/accumulate.h>

#include <algorithm>

#include "abrupt/hugging_face/export.hpp"
#include "abrupt/run/bound_interventions.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "config/parts.hpp"
#include "core/device.hpp"
#include "core/names.hpp"
#include "hugging_face/folder.hpp"
#include "hugging_face/import_experiment.hpp"
#include "hugging_face/import_series.hpp"
#include "io/files.hpp"
#include "run/checkpoint.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/measuring.hpp"
#include "run/start.hpp"
#include "run/summary.hpp"
#include "train/memory.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

void check_weights_fit(const Experiment& experiment, const fs::path& source) {
  int64_t bytes = 0;
  for (const auto& planned : plan_parameters(experiment)) {
    bytes += c10::multiply_integers(planned.shape) * static_cast<int64_t>(sizeof(float));
  }
  if (const double there = memory_bytes(c10::kCPU); static_cast<double>(bytes) > there) {
    throw InputError("the weights in ", source, " need ", bytes / 1'000'000, " MB in fp32, but the memory has ",
                     std::llround(there / 1e6), " MB");
  }
}

HuggingFaceConfig config_in(const fs::path& source) {
  if (const std::optional<fs::path> adapter = adapter_in(source)) {
    throw InputError(*adapter, " is of an adapter, such as LoRA, which cannot be imported; merge it into its base ",
                     "model with PEFT's merge_and_unload, and save that to a folder of its own");
  }
  return read_hugging_face_config(source / HuggingFaceFolder::config_file);
}

/// Makes the config say where its weights are, so that training it anew starts from them and draws no others.
Experiment starting_from(const fs::path& run, int64_t step, Experiment experiment) {
  experiment.train.start_from = {weakly_canonical(absolute(run)).string(), step, std::vector<std::string>{"*"}};
  return experiment;
}

Run import_model(const fs::path& source, const fs::path& folder, const ImportOptions& options, const Monitor& monitor) {
  const Warn& warn = monitor.on_warning;
  const HuggingFaceConfig config = config_in(source);
  const auto imported = std::make_shared<const HuggingFaceFolder>(source);
  const ImportedExperiment planned = imported_experiment(source, config, options, warn);
  imported->check(planned.model, planned.dimensions, planned.needs_head, warn);

  const c10::Device device = find_device(planned.experiment.device);
  const Experiment experiment = resolved(starting_from(folder, 0, planned.experiment), device);
  check_weights_fit(experiment, source);
  if (has_data(experiment)) check_memory(experiment, device);
  if (!config.dropouts.empty()) warn("dropout is off, although the model has " + listing(config.dropouts));

  create_folder(folder);
  {
    const FolderLock lock(folder);
    const FirstWeights first_weights(experiment, imported);
    start_run(folder, to_json(experiment), [&] {
      Model model(planned.model, planned.dimensions);
      first_weights.fill(model);
      Checkpoint(folder, 0).write({}, model.weights(), {});
      return new_record({{0, experiment}}, device, first_weights.store(folder));
    });
    write_summary(Run(folder), RunStatus::interrupted);
  }
  const Run run(folder, options.registry, monitor.on_warning);
  return has_data(experiment) ? resume(run, 0, monitor) : run;  // which takes the metrics of step 0
}

void require_one_model(const CheckpointSeries& series, const ImportedExperiment& planned, const Warn& warn) {
  const fs::path& last = series.rbegin()->second;
  const Json model = config_in(last).model;
  for (const auto& [step, source] : series) {
    const Json other = config_in(source).model;
    if (const Json changes = Json::diff(model, other); !changes.empty()) {
      const Json::json_pointer key(changes.front().at("path").get<std::string>());
      throw InputError(source, " holds another model than ", last, ": ", key.back(), " is ", other.value(key, Json()),
                       ", not ", model.value(key, Json()));
    }
    HuggingFaceFolder(source).check(planned.model, planned.dimensions, planned.needs_head,
                                    source == last ? warn : Warn());
  }
}

/// `loss` is the held-out loss: ours if we can measure it, and else Trainer's.
void take_eval_loss(RowsByStep& rows) {
  for (auto& [step, row] : rows) {
    if (!row.contains("eval_loss")) continue;
    const Json loss = row["eval_loss"];
    row.erase("eval_loss");
    row["loss"] = loss;
  }
}

/// Makes the config say what the series holds. Unless the user chose, it watches the loss that has the most points.
Experiment fitted_to(const CheckpointSeries& series, const RowsByStep& rows, Experiment experiment) {
  std::vector<int64_t> steps;
  for (const auto& [step, source] : series) steps.push_back(step);
  experiment.train.steps = steps.back();
  experiment.train.checkpoint_every = experiment.train.eval_every = steps;
  const auto points = [&](const char* metric) {
    return std::ranges::count_if(rows, [&](const auto& entry) { return entry.second.contains(metric); });
  };
  if (!experiment.drops && points("train_loss") > (has_data(experiment) ? std::ssize(steps) : points("loss"))) {
    experiment.drops = std::vector<Watch>{{"train_loss", Direction::down}};
  }
  return experiment;
}

/// Takes each checkpoint through one model into the run, and adds its held-out metrics to `rows`.
void write_checkpoints(const CheckpointSeries& series, const Experiment& experiment, c10::Device device,
                       const fs::path& folder, RowsByStep& rows, const Monitor& monitor) {
  const ComputeScope threads(measuring_threads(experiment));
  const std::optional<Batch> data = has_data(experiment) ? std::optional(evaluation_data(experiment)) : std::nullopt;
  Model model = make_model(experiment, compute_of(experiment, device));
  RepeatFinder repeats(folder);
  for (const auto& [step, source] : series) {
    if (monitor.should_stop && monitor.should_stop()) throw Error("the import was stopped before ", source);
    HuggingFaceFolder(source).fill(model, experiment.init_seed.value_or(experiment.seed));
    Checkpoint(folder, step).write({.step = step}, model.weights(), {});
    repeats.add(step, model);
    Json& row = rows.try_emplace(step, Json{{"step", step}}).first->second;
    if (data)
      row.update(
          evaluate(model, *data, bound(in_force(experiment.train.interventions, step), experiment, model.compute())));
    if (monitor.on_progress) monitor.on_progress({step, experiment.train.steps, row});
  }
  repeats.report(series, monitor.on_warning);
}

Run import_series(const fs::path& source, const CheckpointSeries& series, const fs::path& folder,
                  const ImportOptions& options, const Monitor& monitor) {
  const Warn& warn = monitor.on_warning;
  const fs::path& last = series.rbegin()->second;
  const ImportedExperiment planned = imported_experiment(last, config_in(last), options, warn);
  require_one_model(series, planned, warn);
  RowsByStep rows = read_trainer_log(source, series);
  if (!has_data(planned.experiment)) take_eval_loss(rows);
  const c10::Device device = find_device(planned.experiment.device);
  const Experiment experiment =
      resolved(starting_from(folder, series.rbegin()->first, fitted_to(series, rows, planned.experiment)), device);
  check_weights_fit(experiment, last);
  if (!TensorFolder::lack_in(source)) {
    warn(detail::concat("the model in ", source,
                        " itself is left out; to import that one, give it a folder without checkpoints"));
  }

  create_folder(folder);
  const FolderLock lock(folder);
  start_run(folder, to_json(experiment), [&] {
    write_checkpoints(series, experiment, device, folder, rows, monitor);
    MetricsLog log(folder, 0);
    for (const auto& [step, row] : rows) log.append(row);
    log.sync();
    Json origin = FirstWeights(experiment, std::make_shared<const HuggingFaceFolder>(last)).store(folder);
    origin["imported"]["last_step"] = series.rbegin()->first;
    return new_record({{0, experiment}}, device, origin);
  });
  Run run(folder, options.registry, warn);
  write_summary(run, RunStatus::finished);
  return run;
}

}  // namespace

Run import_hugging_face(const fs::path& source, const fs::path& folder, const ImportOptions& options,
                        const Monitor& monitor) {
  if (!is_directory(source)) {
    throw InputError("there is no folder ", source, "; to fetch a model: hf download NAME --local-dir DIR");
  }
  run_folder::protect(folder);
  require_vacant(folder);
  Monitor follower = monitor;
  if (!follower.on_warning) follower.on_warning = [](const std::string&) {};
  const CheckpointSeries series = find_series(source, follower.on_warning);
  return series.empty() ? import_model(source, folder, options, follower)
                        : import_series(source, series, folder, options, follower);
}

LoadedModel load_hugging_face(const fs::path& source, const Compute& compute, const Warn& warn) {
  const HuggingFaceFolder folder(source);
  const ImportedExperiment planned = imported_experiment(source, config_in(source), {}, warn);
  folder.check(planned.model, planned.dimensions, planned.needs_head, warn);
  Model model(planned.model, planned.dimensions, compute);
  folder.fill(model, 0);
  return {model, to_json(planned.experiment).at("model")};
}

void export_hugging_face(const Run& run, int64_t step, const fs::path& folder, bool bare) {
  const auto imported = imported_copy(run);
  Model model = run.model_at(step, Compute());
  if (bare) model = model.bare();
  if (!imported) return export_hugging_face(model, folder);
  const bool trained =
      step != read_record(run.folder()).first_weights.value("/imported/last_step"_json_pointer, int64_t{0});
  HuggingFaceFolder(*imported).write(model, trained, folder);
}

}  // namespace abrupt
