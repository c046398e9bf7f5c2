#include "train/lost_rows.hpp"

#include <map>

#include "run/layout.hpp"
#include "run/summary.hpp"

namespace abrupt {
namespace {

/// The last point before `step` to resume from whose rows are all there, and the first step whose row it lacks.
std::pair<std::optional<Counters>, int64_t> last_with_rows(const Run& run, const History& history, int64_t step,
                                                           const Table& rows) {
  while (const std::optional<Counters> point = last_resume_point(run, history, step - 1, {})) {
    step = point->step;
    const std::optional<RowsDigest> known = Checkpoint(run.folder(), step).provenance().rows;
    if (step == 0 || (known && known->matches(rows)))
      return {point, step == 0 ? 0 : known.value_or(RowsDigest()).end_step};
  }
  return {std::nullopt, 0};
}

struct ReplayedStep {
  Json row;  ///< null if it has none
  bool row_is_due = false;
};

}  // namespace

bool restore_rows(const Run& run, const History& history, c10::Device device, int64_t step, const Monitor& monitor) {
  const Warn warn = monitor.on_warning ? monitor.on_warning : [](const std::string&) {};
  const Table rows = salvage_metrics(run.folder(), warn);
  const Checkpoint goal(run.folder(), step);
  const std::optional<RowsDigest> known = goal.provenance().rows;
  const RunStatus status = run.status();
  if (!known || known->matches(rows, status == RunStatus::finished)) return true;
  if (const auto foreign = goal.foreign_to(read_record(run.folder()))) throw InputError(*foreign, "; remove it");

  const auto [start, first_row] = last_with_rows(run, history, step, rows);
  const std::string lost = detail::concat("rows of ", run.folder() / run_folder::metrics, " between steps ", first_row,
                                          " and ", step, " are lost or changed");
  warn(lost + ", so those steps are replayed");

  std::map<int64_t, ReplayedStep> replayed;  // those with a row or a checkpoint
  const std::vector<int64_t> checkpoints = run.checkpoints();
  SegmentedTrainer training = SegmentedTrainer::restored(run, history, device, start);
  for (;; training.take_step()) {
    const int64_t now = training.step();
    if (now >= first_row) {
      const bool due = training.row_is_due();
      if (std::ranges::binary_search(checkpoints, now)) replayed[now].row_is_due = due;
      if (due || (now == step && known->stop_row)) replayed[now] = {training.trainer().evaluate(run), due};
      if (due) training.trainer().restart_train_loss();
    }
    if (now == step) break;
    if (monitor.should_stop && monitor.should_stop()) return false;
    if (monitor.on_progress) monitor.on_progress({now, history.back().experiment.train.steps, Json::object()});
  }
  if (!goal.holds(training.trainer().model().stored_tensors())) {
    warn(lost + ", and stay so: the replay ends at other weights, so it needs the build and machine that trained them");
    return true;
  }

  for (Json stored : rows) {  // it may have columns from the callbacks of another program
    const auto again = replayed.find(stored.at("step"));
    if (again == replayed.end() || again->second.row.is_null()) continue;
    stored.update(again->second.row);
    again->second.row = std::move(stored);
  }
  MetricsLog log(run.folder(), first_row);
  for (const auto& [now, found] : replayed) {
    if (!found.row.is_null()) log.append(found.row);
    if (const Checkpoint checkpoint(run.folder(), now); checkpoint.provenance().rows) {
      log.sync();
      checkpoint.set_rows(log.digest(now, found.row_is_due));
    }
  }
  write_summary(run, status, read_summary(run).diverged_at);
  return true;
}

}  // namespace abrupt
