#include "abrupt/train/train.hpp"

#include "config/parts.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/same_data.hpp"
#include "run/start.hpp"
#include "run/summary.hpp"
#include "train/loop.hpp"
#include "train/lost_rows.hpp"
#include "train/with_files.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

void require_same_config(Experiment experiment, const Run& run) {
  const Experiment stored = run.experiment();
  if (!experiment.threads) experiment.threads = stored.threads;
  if (!experiment.precision) experiment.precision = stored.precision;
  if (to_json(experiment) == to_json(stored)) return;
  // A fork's first config is its parent's.
  const Experiment first =
      shared_steps(run) > 0 ? stored : parse_stored(read_record(run.folder()).segments.front().config, run.registry());
  const std::string difference = first_difference(first, "there", experiment, "here");
  if (!difference.empty()) throw InputError(run.folder(), " holds a run of another config: ", difference);
}

void record_segment(const Run& run, const Segment& segment) {
  Record record = read_record(run.folder());
  record.segments.push_back(to_stored(segment));
  write_record(run.folder(), record);
}

/// Going on from an early checkpoint removes the later rows. That loses nothing after a kill, but it would where later
/// checkpoints were deleted, and the run is not to be trained that far again.
void require_no_rows_lost(const Run& run, const History& history, int64_t target) {
  const Table rows = salvage_metrics(run.folder());
  if (rows.empty()) return;
  const auto last_row = rows.back().at("step").get<int64_t>();
  const TrainOptions& options = segment_to(history, last_row).experiment.train;
  const DueSteps checkpoints(options.checkpoint_every, options);
  for (int64_t step = last_row; step > target; --step) {
    if (step != options.steps && !checkpoints.contains(step)) continue;
    throw InputError(run.folder(), " has rows up to step ", last_row, ", which stopping at step ", target,
                     " would delete; to get that step back, fork the run with --set train.steps=", target);
  }
}

/// Steps at a learning rate of 0 would look like a plateau.
void require_unspent_schedule(const Run& run, const TrainOptions& options, int64_t target) {
  if (rate_factor(options.schedule, options.steps, options.steps) != 0) return;
  throw InputError("the schedule of ", run.folder(), " has brought the learning rate to 0, so more steps would change ",
                   "nothing; fork the run with --set train.steps=", target, " --set train.schedule.steps=", target);
}

void warn_of_spent_schedule(const TrainOptions& options, int64_t last_step, const Warn& warn) {
  if (rate_factor(options.schedule, last_step - 1, options.steps) != 0) return;
  warn(detail::concat("the schedule holds the learning rate at 0 from step ", options.schedule.steps.value_or(0),
                      " on"));
}

}  // namespace

Run train(const Experiment& experiment, const fs::path& folder, const Monitor& monitor) {
  return train_with_files(experiment, folder, monitor, [] {});
}

Run train_with_files(const Experiment& experiment, const fs::path& folder, const Monitor& monitor,
                     const std::function<void()>& write) {
  const Experiment given = checked(experiment);
  const c10::Device device = find_device(given.device);
  const Experiment chosen = resolved(given, device);
  require_vacant(folder);
  std::optional<FirstWeights> first_weights(std::in_place, chosen, monitor.on_warning);
  SegmentedTrainer training({{0, chosen}}, device, [&](Model& model) { first_weights->fill(model); });

  create_folder(folder);
  const FolderLock lock(folder, monitor.on_warning);
  start_run(folder, to_json(chosen), [&] {
    write();
    return new_record(training.history(), device, first_weights->store(folder));
  });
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
    require_unspent_schedule(run, options, target);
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
  if (target < options.steps) require_no_rows_lost(run, history, target);
  // A finished run whose checkpoints were pruned to save space is not trained all over again.
  const bool pruned = starts_afresh(history, first) && (reached == target || run.checkpoints().empty());
  const bool is_done =
      !longer && ((resume_point && first == options.steps) || pruned) && run.status() == RunStatus::finished;
  if ((is_done || first > 0) && !restore_rows(run, history, device, is_done ? reached : first, monitor)) return run;
  if (is_done) {
    require_same_data(run, options.steps);
    mend_summary(run);
    return run;
  }

  warn_of_differences(run, experiment, device, warn);
  if (first == 0 && shared == 0 && (!resume_point || reached > 0) && salvage_metrics(run.folder()).size() > 1) {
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
    write_summary(run, RunStatus::interrupted);
    return run;
  }
  if (first < shared) training.trainer().save(Checkpoint(run.folder(), shared));
  run_loop(training, run, target, monitor);
  return run;
}

}  // namespace abrupt
