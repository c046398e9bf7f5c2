#include "study/censor.hpp"

#include "config/parts.hpp"
#include "io/json_files.hpp"
#include "run/curves.hpp"
#include "study/learning.hpp"
#include "study/precedents.hpp"
#include "study/study_folder.hpp"

namespace abrupt {
namespace {

/// The level that the sweep set, or else that of the precedents' drops.
std::optional<double> level_for(const std::vector<EndedRun>& precedents, const std::filesystem::path& study) {
  if (const std::optional<double> level = study_folder::read_level(study)) return level;
  std::vector<Drop> drops;
  for (const EndedRun& other : precedents) {
    if (other.drop) drops.push_back(*other.drop);
  }
  return level_between(drops);
}

}  // namespace

Monitor Censor::around(const Monitor& inner) {
  const auto on_progress = [&](const Progress& progress) {
    if (inner.on_progress) inner.on_progress(progress);
    look(progress);
  };
  return {on_progress, inner.on_warning, [&] { return hopeless_ || (inner.should_stop && inner.should_stop()); }};
}

/// At each tenth of the run's steps from the second to the eighth.
void Censor::look(const Progress& progress) {
  constexpr double confidence = 0.9;
  constexpr size_t least_runs = 9;  // the fewest whose errors give that confidence
  const int64_t tenths = 10 * progress.done / std::max<int64_t>(progress.total, 1);
  if (tenths <= tenths_seen_ || tenths > 8 || progress.row.empty()) return;
  tenths_seen_ = tenths;
  const Run run(study_ / run_, registry_);
  const Table rows = run.metrics();
  if (main_drop_in(rows, run)) return;
  std::vector<EndedRun> precedents = read_precedents(study_, run, progress.done);
  const std::optional<double> level = level_for(precedents, study_);
  const std::vector<Watch> watches = read_watches(run.config().at("drops"));
  // Without a level, nothing tells a plateau from a run that has already learned all that it will.
  if (!level || watches.empty()) return;
  const auto learned_in = [&](const Table& metrics) {
    return learned_step(curve_of(metrics, watches.front().metric), *level, watches.front().direction);
  };
  if (learned_in(rows)) return;
  for (EndedRun& other : precedents) {  // a run that learns with no drop must not be stopped either
    if (const auto learned = learned_in(other.rows)) other.wait = std::min(*learned, other.wait.value_or(*learned));
  }
  keep_waiting(precedents, rows, progress.done);
  if (precedents.size() < least_runs) return;
  const Forecast found = forecast_from(rows, progress.done, precedents, {}, confidence);
  if (found.low >= progress.total) hopeless_ = found;
}

bool Censor::record(RunStatus status) const {
  if (!hopeless_ || status != RunStatus::interrupted) return false;
  write_json(study_folder::censor_note(study_, run_), to_json(*hopeless_));
  return true;
}

}  // namespace abrupt
