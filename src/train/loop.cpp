#include "train/loop.hpp"

#include "experiment/cadence.hpp"
#include "experiment/parts.hpp"
#include "io/json_files.hpp"
#include "run/curves.hpp"
#include "run/layout.hpp"
#include "run/metrics_log.hpp"

namespace abrupt {
namespace {

void write_summary(const Run& run, const std::string& status, const Json& more = Json::object()) {
  const Table rows = run.metrics();
  const std::vector<Drop> drops = find_drops(rows, read_watches(run.config().at("drops")));
  Json summary = {{"status", status}, {"final", rows.empty() ? Json() : rows.back()}, {"drops", to_json(drops)}};
  summary.update(more);
  write_json(run.folder() / run_folder::summary, summary);
}

/// Saves a run's checkpoints, and thins the older ones if `keep_optimizer` says so.
class Saver {
 public:
  Saver(const Run& run, KeepOptimizer keep) : run_(run.folder()), keep_(keep), unthinned_(run.checkpoints()) {}

  void save(Trainer& trainer) {
    trainer.save(Checkpoint(run_, trainer.step()));
    if (keep_ == KeepOptimizer::all) return;
    for (const int64_t step : std::exchange(unthinned_, {trainer.step()})) {
      if (step != trainer.step()) Checkpoint(run_, step).remove_optimizer();
    }
  }

 private:
  std::filesystem::path run_;
  KeepOptimizer keep_;
  std::vector<int64_t> unthinned_;
};

void advance(Trainer& trainer, const Run& run, const TrainOptions& options, int64_t last_step, const Monitor& monitor) {
  const DueSteps rows(options.eval_every, options);
  const DueSteps checkpoints(options.checkpoint_every, options);
  // A row is on the disk before its step's checkpoint, so a restored step has its scheduled row already. One that only
  // marked a stop is taken back: the rows come out as those of a run left alone.
  const int64_t restored = trainer.step() > 0 ? trainer.step() : -1;
  const int64_t first_new_row = rows.contains(restored) && restored > 0 ? restored + 1 : trainer.step();
  MetricsLog log(run.folder(), first_new_row);
  Saver saver(run, options.keep_optimizer);
  write_summary(run, "running");

  for (;; trainer.take_step()) {
    const int64_t step = trainer.step();
    const bool stopping = step == last_step || (monitor.should_stop && monitor.should_stop());
    if (step >= first_new_row && (stopping || rows.contains(step))) {
      log.append(trainer.evaluate());
      if (rows.contains(step)) trainer.restart_train_loss();
    }
    if (step != restored && (stopping || checkpoints.contains(step))) {
      log.sync();
      saver.save(trainer);
    }
    if (monitor.on_progress) monitor.on_progress({step, last_step, log.last_row()});
    if (stopping) return;
  }
}

}  // namespace

void run_loop(Trainer& trainer, const Run& run, const TrainOptions& options, int64_t last_step,
              const Monitor& monitor) {
  try {
    advance(trainer, run, options, last_step, monitor);
  } catch (const Divergence& divergence) {
    write_summary(run, "diverged", {{"diverged_at", divergence.step}});
    return;
  } catch (const std::exception&) {
    // On a full disk this fails too, and the first error is the one to tell.
    try {
      write_summary(run, "interrupted");
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
    throw;
  }
  write_summary(run, trainer.step() == options.steps ? "finished" : "interrupted");
}

}  // namespace abrupt
