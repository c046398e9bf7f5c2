#include "study/censor.hpp"

#include "io/json_files.hpp"
#include "study/precedents.hpp"
#include "study/study_folder.hpp"

namespace abrupt {

Monitor Censor::around(const Monitor& inner) {
  const auto on_progress = [&](const Progress& progress) {
    if (inner.on_progress) inner.on_progress(progress);
    look(progress);
  };
  return {on_progress, inner.on_warning, [&] { return hopeless_ || (inner.should_stop && inner.should_stop()); }};
}

/// At each tenth of the run's steps from the second to the eighth.
void Censor::look(const Progress& progress) {
  constexpr int64_t least_runs = 9;  // below which an 80% interval is just the range of the errors
  const int64_t tenths = 10 * progress.step / std::max<int64_t>(progress.last_step, 1);
  if (tenths <= tenths_seen_ || tenths > 8 || progress.row.empty()) return;
  tenths_seen_ = tenths;
  const Run run(study_ / run_, registry_);
  const Table rows = run.metrics();
  if (main_drop_in(rows, run)) return;
  const std::vector<EndedRun> precedents = read_precedents(study_, run, progress.step);
  // Where no run has dropped, nothing tells a plateau from a run that has already learned all that it will.
  if (std::ranges::none_of(precedents, [](const EndedRun& other) { return other.drop_step.has_value(); })) return;
  const std::optional<Forecast> found = forecast_from(rows, progress.step, precedents);
  if (found && found->runs >= least_runs && found->low > progress.last_step) hopeless_ = found;
}

bool Censor::record(RunStatus status) const {
  if (!hopeless_ || status != RunStatus::interrupted) return false;
  write_json(study_folder::censor_note(study_, run_), to_json(*hopeless_));
  return true;
}

}  // namespace abrupt
