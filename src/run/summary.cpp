#include "run/summary.hpp"

#include "config/parts.hpp"
#include "io/json_files.hpp"
#include "run/curves.hpp"
#include "run/layout.hpp"
#include "run/metrics_log.hpp"

namespace abrupt {
namespace {

std::optional<Summary> stored_summary(const Run& run) {
  try {
    Fields fields(read_json(run.folder() / run_folder::summary));
    std::string status;
    fields.choose("status", status, {"running", "finished", "interrupted", "diverged"});
    Summary summary = {.status = Json(status).get<RunStatus>()};
    fields.read("final", summary.final_row);
    fields.read("drops", summary.drops);
    fields.read("diverged_at", summary.diverged_at);
    return summary;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Summary summary_of_rows(const Run& run, RunStatus status) {
  const Table rows = salvage_metrics(run.folder());
  return {status, rows.empty() ? Json() : rows.back(),
          to_json(find_drops(rows, read_watches(run.config().at("drops"))))};
}

Summary rebuilt_summary(const Run& run) {
  // A run that has only just begun has no file yet.
  Summary summary =
      summary_of_rows(run, exists(run.folder() / run_folder::summary) ? RunStatus::interrupted : RunStatus::running);
  const std::vector<int64_t> steps = run.checkpoints();
  const Json last_step = run.config().value("/train/steps"_json_pointer, Json());
  if (!steps.empty() && steps.back() == last_step && summary.final_row.contains("step") &&
      summary.final_row["step"] == last_step) {
    summary.status = RunStatus::finished;
  }
  return summary;
}

}  // namespace

Json to_json(const Summary& summary) {
  Json stored = {{"status", summary.status}, {"final", summary.final_row}, {"drops", summary.drops}};
  if (summary.diverged_at) stored["diverged_at"] = *summary.diverged_at;
  return stored;
}

Summary read_summary(const Run& run) {
  const std::optional<Summary> stored = stored_summary(run);
  return stored ? *stored : rebuilt_summary(run);
}

void write_summary(const Run& run, RunStatus status, std::optional<int64_t> diverged_at) {
  Summary summary = summary_of_rows(run, status);
  summary.diverged_at = diverged_at;
  write_json(run.folder() / run_folder::summary, to_json(summary));
}

void mend_summary(const Run& run) {
  if (stored_summary(run)) return;
  const Summary summary = rebuilt_summary(run);
  if (summary.status != RunStatus::running) write_json(run.folder() / run_folder::summary, to_json(summary));
}

}  // namespace abrupt
