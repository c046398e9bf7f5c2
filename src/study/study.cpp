#include "abrupt/study/study.hpp"

#include "abrupt/curves/statistics.hpp"
#include "abrupt/run/run.hpp"
#include "config/parts.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/curves.hpp"
#include "run/layout.hpp"
#include "run/summary.hpp"
#include "study/learning.hpp"
#include "study/rows.hpp"
#include "study/study_folder.hpp"
#include "study/waits.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

void add_outcome(const Run& run, Json& row) {
  const Json config = run.config();
  const Table metrics = run.metrics();
  const std::vector<Watch> watches = read_watches(config.at("drops"));
  const std::vector<Drop> drops = find_drops(metrics, watches);
  row["steps"] = config.value("/train/steps"_json_pointer, 0);
  const Watch watch = watches.empty() ? Watch() : watches.front();
  row["metric"] = watch.metric;
  row["direction"] = watch.direction == Direction::up ? "up" : "down";
  if (const std::optional<Drop> first = main_drop(drops, watches)) {
    row["drop_step"] = first->step;
    row["drop_seconds"] = seconds_at(metrics, first->step);
  }
  row["drops"] = to_json(drops);
  if (!metrics.empty()) row["final"] = metrics.back();
  if (const auto step = read_summary(run).diverged_at) row["diverged_at"] = *step;
}

Json count_statuses(const RunRows& rows) {
  std::map<std::string, int64_t> counts;
  for (const Json* row : rows) ++counts[row->at("status")];
  return counts;
}

/// The spread of each metric in the last rows of the runs that finished. If other runs diverged or were stopped, it has
/// only the range: a mean of the rest would flatter the cell.
Json final_spreads(const RunRows& settled) {
  Json values = Json::object(), spreads = Json::object();
  const auto has_finished = [](const Json* row) { return status_in(*row) == TrialStatus::finished; };
  for (const Json* row : settled) {
    if (!has_finished(row)) continue;
    for (const auto& [metric, value] : row->at("final").items()) {
      if (value.is_number() && metric != "step") values[metric].push_back(value);
    }
  }
  const bool all_finished = std::ranges::all_of(settled, has_finished);
  for (const auto& [metric, list] : values.items()) {
    const auto [mean, deviation, median, min, max] = spread_of(list.get<std::vector<double>>());
    spreads[metric] = {
        {"mean", mean}, {"deviation", or_null(deviation)}, {"median", median}, {"min", min}, {"max", max}};
    if (!all_finished) spreads[metric].update({{"mean", nullptr}, {"deviation", nullptr}, {"median", nullptr}});
  }
  return spreads;
}

Json summarize(const Cell& cell, const RunRows& rows) {
  const RunRows settled = settled_among(rows);
  Json metric;
  for (const Json* row : rows) {
    if (metric.is_null()) metric = row->at("metric");
  }
  const auto dropped = std::ranges::count_if(settled, [](const Json* row) { return !row->at("drop_step").is_null(); });
  const Json share =
      settled.empty() ? Json() : Json(static_cast<double>(dropped) / static_cast<double>(settled.size()));
  return {{"name", cell.name()},
          {"case", rows.front()->at("case")},
          {"values", cell.values},
          {"metric", metric},
          {"statuses", count_statuses(rows)},
          {"counted", settled.size()},
          {"dropped", dropped},
          {"share_dropped", share},
          {"drop_step", survival_of(settled, "drop_step", "step")},
          {"drop_seconds", survival_of(settled, "drop_seconds", "seconds")},
          {"final", final_spreads(settled)}};
}

}  // namespace

double seconds_at(const Table& metrics, int64_t step) {
  const Curve curve = curve_of(metrics, "seconds");
  if (curve.steps.empty()) return 0;
  const size_t next = std::ranges::lower_bound(curve.steps, step) - curve.steps.begin();
  if (next == 0 || next == curve.steps.size()) return next == 0 ? curve.values.front() : curve.values.back();
  const double share = static_cast<double>(step - curve.steps[next - 1]) /
                       static_cast<double>(curve.steps[next] - curve.steps[next - 1]);
  return std::lerp(curve.values[next - 1], curve.values[next], share);
}

Json read_row(const fs::path& study, const Trial& trial, const Cell& cell) {
  Json row = describe(trial, cell);
  row["status"] = study_folder::status_of(study, trial.name);
  for (const char* key :
       {"steps", "metric", "direction", "learned_step", "learned_seconds", "drop_step", "drop_seconds", "final"}) {
    row[key] = nullptr;
  }
  row["drops"] = Json::array();
  try {
    if (status_in(row) == TrialStatus::crashed) {
      const std::string note = read_file(study_folder::crash_note(study, trial.name), 1 << 20);
      row["error"] = note.substr(0, note.find_last_not_of('\n') + 1);
    }
    if (run_folder::holds_run(study / trial.name)) add_outcome(Run(study / trial.name), row);
  } catch (const InputError& error) {  // one damaged run does not cost the tables of all
    row.update({{"status", TrialStatus::damaged}, {"error", error.what()}});
  }
  return row;
}

Study read_study(const fs::path& folder) {
  const std::vector<Cell> cells = study_folder::read_cells(folder);
  Study study = {folder};
  for (const Trial& trial : trials_of(cells)) study.runs.push_back(read_row(folder, trial, cells[trial.cell]));

  RunRows all;
  std::vector<RunRows> by_cell(cells.size());
  for (const Json& row : study.runs) by_cell[row.at("cell")].push_back(all.emplace_back(&row));
  Json summaries = Json::array();
  for (size_t i = 0; i < cells.size(); ++i) summaries.push_back(summarize(cells[i], by_cell[i]));
  const bool is_whole = std::ranges::all_of(all, [](const Json* row) { return is_settled(status_in(*row)); });
  study.summary = {{"status", is_whole ? "finished" : "unfinished"},
                   {"runs", all.size()},
                   {"statuses", count_statuses(all)},
                   {"cells", std::move(summaries)}};
  add_learning({&study, 1});
  return study;
}

std::vector<fs::path> runs_with_checkpoints(const Study& study) {
  std::vector<fs::path> folders;
  for (const Json& row : study.runs) {
    const fs::path folder = study.folder / row.at("run").get<std::string>();
    if (status_in(row) != TrialStatus::damaged && run_folder::holds_run(folder) && !Run(folder).checkpoints().empty())
      folders.push_back(folder);
  }
  return folders;
}

void write_tables(const Study& study) {
  if (study.summary.is_null()) throw InputError("only a study that was read whole has tables");
  const study_folder::WriteLock lock(study.folder);
  write_table(study.folder / study_folder::runs, study.runs);
  write_json(study.folder / study_folder::summary, study.summary);
}

}  // namespace abrupt
