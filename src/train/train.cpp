#include "abrupt/train/train.hpp"

#include "experiment/parts.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"
#include "run/record.hpp"
#include "train/loop.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

using run_folder::holds_run;

/// Refuses a folder that holds anything but what a start that was cut short leaves.
void require_vacant(const fs::path& folder) {
  if (!exists(folder)) return;
  if (!is_directory(folder)) throw InputError(folder, " is a file; a run needs a new or empty folder");
  if (holds_run(folder)) throw InputError(folder, " holds a run already; resume it, or choose another folder");
  const bool was_started = exists(folder / FolderLock::file_name);
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (was_started &&
        (name == FolderLock::file_name || name == run_folder::record || name.ends_with(Staged::suffix))) {
      continue;
    }
    throw InputError(folder, " holds ", name, "; a run needs a new or empty folder");
  }
}

void require_same_config(Experiment experiment, const Run& run) {
  const Experiment stored = run.experiment();
  if (!experiment.threads) experiment.threads = stored.threads;
  if (!experiment.precision) experiment.precision = stored.precision;
  if (to_json(experiment) == to_json(stored)) return;
  const Experiment first = parse_experiment(run.record().at("stretches").at(0).at("config"), {}, run.registry());
  const std::string difference = first_difference(first, "there", experiment, "here");
  if (!difference.empty()) throw InputError(run.folder(), " holds a run of another config: ", difference);
}

bool is_finished(const Run& run) {
  try {
    return run.summary().at("status") == "finished";
  } catch (const InputError&) {
    return false;  // resuming writes a damaged summary anew
  }
}

void warn_of_differences(const Json& record, const Json& machine, const Warn& warn) {
  for (const auto& [key, value] : machine.items()) {
    if (record.value(key, Json()) == value) continue;
    warn(detail::concat(key, " was ", record.value(key, Json()), " and is now ", value,
                        ", so the run may not repeat bit for bit"));
  }
}

/// Records the config from `step` on, if it is not the one in force.
void record_stretch(const Run& run, const Json& config, int64_t step) {
  Json record = run.record();
  if (record.at("stretches").back().at("config") != config) {
    record["stretches"].push_back({{"from_step", step}, {"config", config}});
    write_json(run.folder() / run_folder::record, record);
  }
  if (run.config() != config) write_json(run.folder() / run_folder::config, config);
}

}  // namespace

Run train(const Experiment& experiment, const fs::path& folder, const Monitor& monitor) {
  const Experiment checked = parse_experiment(to_json(experiment), {}, experiment.registry);
  const c10::Device device = find_device(checked.device);
  const Experiment chosen = settled(checked, device);
  require_vacant(folder);
  Trainer trainer(chosen, device);
  const Json record = new_record(chosen, device);

  create_folder(folder);
  const FolderLock lock(folder);
  require_vacant(folder);  // again, now that no other process can be starting there
  write_json(folder / run_folder::record, record);
  write_json(folder / run_folder::config, to_json(chosen));
  Run run(folder, chosen.registry, monitor.on_warning);
  run_loop(trainer, run, chosen.train, chosen.train.steps, monitor);
  return run;
}

Run train_or_resume(const Experiment& experiment, const fs::path& folder, const Monitor& monitor) {
  if (!holds_run(folder)) return train(experiment, folder, monitor);
  const Run run(folder, experiment.registry, monitor.on_warning);
  require_same_config(experiment, run);
  find_device(experiment.device);  // one that is asked for by name must be there
  return resume(run, std::nullopt, monitor);
}

Run resume(const Run& run, std::optional<int64_t> last_step, const Monitor& monitor) {
  const FolderLock lock(run.folder());
  const Warn warn = monitor.on_warning ? monitor.on_warning : [](const std::string&) {};
  const c10::Device device = recorded_device(run, warn);
  Experiment experiment = settled(run.experiment(), device);
  TrainOptions& options = experiment.train;
  const int64_t target = last_step.value_or(options.steps);
  const bool longer = target > options.steps;
  if (longer) {
    options.schedule.steps = options.schedule.steps.value_or(options.steps);
    options.steps = target;
  }
  const Json config = to_json(experiment);

  const std::optional<int64_t> whole = Checkpoint::last_whole(run.folder(), Checkpoint::Part::everything, warn);
  const int64_t first = whole.value_or(0);
  const std::optional<int64_t> reached = Checkpoint::last_whole(run.folder(), Checkpoint::Part::weights, {});
  if (target < reached.value_or(0)) {
    throw InputError(run.folder(), " is at step ", reached.value_or(0), " already, past step ", target);
  }
  // A finished run whose checkpoints were pruned to save space is not trained all over again.
  const bool pruned = !whole && (reached == target || run.checkpoints().empty());
  if (!longer && (whole == options.steps || pruned) && is_finished(run)) {
    return run;
  }

  warn_of_differences(run.record(), describe_machine(experiment, device), warn);
  if (!whole && run.metrics().size() > 1) warn("no checkpoint is whole, so the run is replayed from step 0");
  if (target > first && rate_factor(options.schedule, target - 1, options.steps) == 0) {
    warn(detail::concat("the schedule holds the learning rate at 0 from step ", options.schedule.steps.value_or(0),
                        " on"));
  }
  Trainer trainer(experiment, device);
  if (whole) trainer.restore(Checkpoint(run.folder(), first));
  record_stretch(run, config, first);
  run_loop(trainer, run, options, target, monitor);
  return run;
}

}  // namespace abrupt
