#include "abrupt/study/fork.hpp"

#include "config/parts.hpp"
#include "io/files.hpp"
#include "model/transformer/growth.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/metrics_log.hpp"
#include "run/same_data.hpp"
#include "run/start.hpp"
#include "study/fork_plan.hpp"
#include "train/segmented_trainer.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

void copy_metrics(const Run& parent, int64_t step, const fs::path& folder) {
  MetricsLog log(folder, 0);
  for (const Json& row : salvage_metrics(parent.folder())) {
    if (row.at("step") <= step) log.append(row);
  }
  log.sync();
}

void copy_checkpoints(const Run& parent, int64_t step, KeepOptimizer keep, const fs::path& folder) {
  for (const int64_t past : parent.checkpoints()) {
    if (past > step) break;
    using enum Checkpoint::Part;
    Checkpoint(parent.folder(), past)
        .copy_to(folder, past == step || keep == KeepOptimizer::all ? everything : weights);
  }
}

/// The parent at `step`, if its checkpoint there lacks optimizer state that the fork needs.
std::optional<SegmentedTrainer> replay_if_thinned(const Run& parent, int64_t step, const History& history,
                                                  const Monitor& monitor) {
  const std::optional<Counters> resume_point = last_resume_point(parent, history, step, {});
  if (resume_point && resume_point->step == step) return std::nullopt;
  Checkpoint(parent.folder(), step).verify(Checkpoint::Part::weights);
  SegmentedTrainer training = SegmentedTrainer::restored(parent, history, recorded_device(parent, {}), resume_point);
  if (!training.replay(parent, step, monitor)) return std::nullopt;  // `resume` will do it
  return training;
}

Run start_fork(const Run& parent, int64_t step, const Overrides& overrides, const fs::path& folder,
               const Monitor& monitor) {
  const Warn warn = monitor.on_warning ? monitor.on_warning : [](const std::string&) {};
  const ForkPlan plan = plan_fork(parent, step, overrides, warn);
  const Experiment& experiment = plan.history.back().experiment;
  run_folder::protect(folder);
  require_vacant(folder);
  if (const auto foreign = Checkpoint(parent.folder(), step).foreign_to(read_record(parent.folder())))
    throw InputError(*foreign);
  FirstWeights first_weights(parent);
  // A fork that grows at step 0 has no shallow past: the deepened weights are its first ones.
  std::optional<Model> grown;
  if (const int64_t layers = depth_of(plan.history.front().experiment);
      layers > depth_of(history_of(parent).front().experiment)) {
    grown = deepened(parent.model_at(0, Compute()).bare(), layers);
    first_weights.replace_by(grown->weights());
  }
  warn_of_differences(parent, history_of(parent).back().experiment, recorded_device(parent, {}), warn);
  if (experiment.train.steps == step) {
    warn(detail::concat("the fork ends where it starts, at step ", step, "; set train.steps to train it further"));
  }
  std::optional<SegmentedTrainer> replayed = replay_if_thinned(parent, step, plan.history, monitor);

  create_folder(folder);
  const FolderLock lock(folder);
  start_run(folder, to_json(experiment), [&] {
    copy_metrics(parent, step, folder);
    if (grown) {
      Checkpoint(folder, 0).write({}, grown->weights(), {}, Checkpoint(parent.folder(), 0).provenance());
    } else {
      copy_checkpoints(parent, step, experiment.train.keep_optimizer, folder);
    }
    if (const fs::path table = parent.folder() / run_folder::table; exists(table))
      write_copy(table, folder / run_folder::table);
    if (replayed)
      replayed->trainer().save(Checkpoint(folder, step), Checkpoint(parent.folder(), step).provenance().rows);
    Record record = new_record(plan.history, plan.device, first_weights.store(folder));
    inherit_fingerprints(record, parent, step);
    record.parent = {canonical(parent.folder()).string(), step, overrides};
    return record;
  });
  return Run(folder, parent.registry(), monitor.on_warning);
}

}  // namespace

Run fork(const Run& parent, int64_t step, const Overrides& overrides, const fs::path& folder, const Monitor& monitor) {
  return resume(start_fork(parent, step, overrides, folder, monitor), std::nullopt, monitor);
}

Run fork_or_resume(const Run& parent, int64_t step, const Overrides& overrides, const fs::path& folder,
                   const Monitor& monitor) {
  if (!run_folder::holds_run(folder)) return fork(parent, step, overrides, folder, monitor);
  const Run run(folder, parent.registry(), monitor.on_warning);
  require_same_fork(run, step, plan_fork(parent, step, overrides).history);
  return resume(run, std::nullopt, monitor);
}

std::optional<Run> find_orphaned_fork(const fs::path& parent, std::optional<int64_t> step, const Overrides& overrides,
                                      const fs::path& folder, const Registry& registry, const Warn& warn) {
  if (run_folder::holds_run(parent) || !run_folder::holds_run(folder)) return std::nullopt;
  const std::optional<Parent> recorded = read_record(folder).parent;
  if (!recorded || !recorded->is_at(parent, step) || recorded->overrides != overrides) return std::nullopt;
  return Run(folder, registry, warn);
}

}  // namespace abrupt
