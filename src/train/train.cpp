#include "abrupt/train/train.hpp"

#include "experiment/parts.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/record.hpp"
#include "run/start.hpp"
#include "train/loop.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

void require_same_config(Experiment experiment, const Run& run) {
  const Experiment stored = run.experiment();
  if (!experiment.threads) experiment.threads = stored.threads;
  if (!experiment.precision) experiment.precision = stored.precision;
  if (to_json(experiment) == to_json(stored)) return;
  // A fork's first config is its parent's.
  const Experiment first = shared_steps(run) > 0
                               ? stored
                               : parse_experiment(run.record().at("stretches").at(0).at("config"), {}, run.registry());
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

void record_segment(const Run& run, const Segment& segment) {
  Json record = run.record();
  record["stretches"].push_back(to_json(segment));
  write_json(run.folder() / run_folder::record, record);
}

void warn_of_spent_schedule(const TrainOptions& options, int64_t last_step, const Warn& warn) {
  if (rate_factor(options.schedule, last_step - 1, options.steps) != 0) return;
  warn(detail::concat("the schedule holds the learning rate at 0 from step ", options.schedule.steps.value_or(0),
                      " on"));
}

}  // namespace

Run train(const Experiment& experiment, const fs::path& folder, const Monitor& monitor) {
  const Experiment checked = parse_experiment(to_json(experiment), {}, experiment.registry);
  const c10::Device device = find_device(checked.device);
  const Experiment chosen = resolved(checked, device);
  require_vacant(folder);
  std::optional<FirstWeights> first_weights(std::in_place, chosen, monitor.on_warning);
  SegmentedTrainer training({{0, chosen}}, device, [&](Transformer& model) { first_weights->fill(model); });

  create_folder(folder);
  const FolderLock lock(folder, monitor.on_warning);
  start_run(folder, to_json(chosen),
            [&] { return new_record(training.history(), device, first_weights->store(folder)); });
  first_weights.reset();  // it may be as large as the model
  Run run(folder, chosen.registry, monitor.on_warning);
  run_loop(training, run, chosen.train.steps, monitor);
  return run;
}

Run train_or_resume(const Experiment& experiment, const fs::path& folder, const Monitor& monitor) {
  if (!run_folder::holds_run(folder)) return train(experiment, folder, monitor);
  const Run run(folder, experiment.registry, monitor.on_warning);
  require_same_config(experiment, run);
  find_device(experiment.device);  // one that is asked for by name must be there
  return resume(run, std::nullopt, monitor);
}

Run resume(const Run& run, std::optional<int64_t> last_step, const Monitor& monitor) {
  const FolderLock lock(run.folder(), monitor.on_warning);
  const Warn warn = monitor.on_warning ? monitor.on_warning : [](const std::string&) {};
  const c10::Device device = recorded_device(run, warn);
  const Experiment stored = run.experiment();
  Experiment experiment = resolved(stored, device);
  TrainOptions& options = experiment.train;
  const int64_t target = last_step.value_or(options.steps);
  const bool longer = target > options.steps;
  if (longer) {
    options.schedule.steps = options.schedule.steps.value_or(options.steps);
    options.steps = target;
  }

  History history = history_of(run);
  const std::optional<Counters> resume_point = last_resume_point(run, history, most_steps, warn);
  const int64_t first = resume_point ? resume_point->step : 0, shared = shared_steps(run);
  const int64_t reached = Checkpoint::last_whole(run.folder(), {}, first + 1).value_or(first);
  if (const int64_t step = std::max(reached, shared); target < step) {
    throw InputError(run.folder(), " is at step ", step, " already, past step ", target);
  }
  // A finished run whose checkpoints were pruned to save space is not trained all over again.
  const bool pruned = starts_afresh(history, first) && (reached == target || run.checkpoints().empty());
  if (!longer && ((resume_point && first == options.steps) || pruned) && is_finished(run)) return run;

  warn_of_differences(run, experiment, device, warn);
  if (first == 0 && shared == 0 && (!resume_point || reached > 0) && run.metrics().size() > 1) {
    warn("no checkpoint is whole, so the run is replayed from step 0");
  }
  if (target > first) warn_of_spent_schedule(options, target, warn);

  const Json config = to_json(experiment);
  const bool changed = config != to_json(history.back().experiment);
  if (changed) add_segment(history, {std::max(first, history.back().from_step), experiment});
  SegmentedTrainer training = SegmentedTrainer::restored(run, history, device, resume_point);
  // What a fork has from its parent is not written again.
  const bool stopped = first < shared && !training.replay(run, shared, monitor);
  if (changed) record_segment(run, history.back());
  if (config != to_json(stored)) write_json(run.folder() / run_folder::config, config);
  if (stopped) {
    write_summary(run, "interrupted");
    return run;
  }
  if (first < shared) training.trainer().save(Checkpoint(run.folder(), shared));
  run_loop(training, run, target, monitor);
  return run;
}

}  // namespace abrupt
