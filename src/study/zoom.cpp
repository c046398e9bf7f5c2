#include <set>

#include "abrupt/study/fork.hpp"
#include "io/files.hpp"
#include "run/first_weights.hpp"
#include "run/machine.hpp"
#include "run/origin.hpp"
#include "train/segmented_trainer.hpp"

namespace abrupt {
namespace {

/// The largest of 1, 2, 5, 10, 20, … that divides a drop into 20 parts or more.
int64_t round_spacing(const Drop& drop) {
  const int64_t most = (drop.end - drop.start) / 20;
  int64_t power = 1;
  while (power * 10 <= most) power *= 10;
  return power * (most >= 5 * power ? 5 : most >= 2 * power ? 2 : 1);
}

/// The multiples of `every` that enclose the drop and have no checkpoint, as far as a later one can vouch for them.
std::set<int64_t> missing_steps(const Run& run, const Drop& drop, int64_t every) {
  const int64_t last = run.last_checkpoint();
  std::set<int64_t> steps;
  for (int64_t step = drop.start / every * every; step - every < drop.end && step < last; step += every) {
    steps.insert(step);
  }
  for (const int64_t step : run.checkpoints()) steps.erase(step);
  return steps;
}

}  // namespace

ZoomSummary zoom(const Run& run, std::optional<int64_t> every, const Monitor& monitor) {
  if (every && (*every < 1 || *every > most_steps)) {
    throw InputError("every is ", *every, ", but must be from 1 to ", most_steps);
  }
  const Warn warn = monitor.on_warning ? monitor.on_warning : [](const std::string&) {};
  require_trained_here(run);
  const std::vector<Drop> drops = run.drops();
  if (drops.empty()) throw InputError(run.folder(), " has no drop to zoom in on");
  const Drop drop = run.main_drop().value_or(drops.front());
  const FolderLock lock(run.folder(), warn);
  ZoomSummary summary = {.drop = drop, .every = every.value_or(round_spacing(drop))};
  std::set<int64_t> missing = missing_steps(run, summary.drop, summary.every);
  if (const int64_t last = run.checkpoints().back(); last < summary.drop.end) {
    warn(detail::concat("the drop ends at step ", summary.drop.end, ", but the checkpoints end at step ", last));
  }
  if (missing.empty()) return summary;

  const History history = history_of(run);
  const Experiment& experiment = history.back().experiment;
  const c10::Device device = recorded_device(run, warn);
  warn_of_differences(run, experiment, device, warn);
  SegmentedTrainer training =
      SegmentedTrainer::restored(run, history, device, last_resume_point(run, history, *missing.begin(), {}));
  const int64_t last_step = run.checkpoint_after(*missing.rbegin());

  const Staged aside(run.folder() / "zoom",
                     Staged::Kind::folder);  // never committed: its checkpoints move out one by one
  std::vector<int64_t> unproven;
  for (;; training.repeat_step()) {
    const int64_t step = training.step();
    if (missing.erase(step) > 0) {
      const Checkpoint checkpoint(aside.path(), step);
      training.trainer().save(checkpoint);
      if (experiment.train.keep_optimizer == KeepOptimizer::last) checkpoint.remove_optimizer();
      unproven.push_back(step);
    } else if (const Checkpoint known(run.folder(), step); known.is_whole(Checkpoint::Part::weights)) {
      if (!known.holds(training.trainer().model().stored_tensors())) {
        throw Error("the replay does not meet the checkpoint of step ", step,
                    ", so its own are not kept; it needs the build and machine that trained ", run.folder());
      }
      for (const int64_t proven : std::exchange(unproven, {})) {
        Checkpoint(aside.path(), proven).move_to(run.folder());
        summary.added.push_back(proven);
      }
    }
    if (monitor.on_progress) monitor.on_progress({step, std::max(step, last_step), Json::object()});
    if (missing.empty() && unproven.empty()) return summary;
    summary.interrupted = monitor.should_stop && monitor.should_stop();
    if (summary.interrupted) return summary;
  }
}

}  // namespace abrupt
