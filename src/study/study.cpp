#include "abrupt/study/study.hpp"

#include "abrupt/dynamics/statistics.hpp"
#include "abrupt/run/run.hpp"
#include "experiment/parts.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/curves.hpp"
#include "run/layout.hpp"
#include "run/summary.hpp"
#include "study/rows.hpp"
#include "study/study_folder.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

using Rows = std::vector<const Json*>;

TrialStatus status_in(const Json& row) { return row.at("status").get<TrialStatus>(); }

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

/// The curve at `step`, which lies within it, interpolated between its points.
double value_at(const Curve& curve, int64_t step) {
  const size_t next = std::ranges::lower_bound(curve.steps, step) - curve.steps.begin();
  if (next == 0 || next == curve.steps.size()) return next == 0 ? curve.values.front() : curve.values.back();
  const double share = static_cast<double>(step - curve.steps[next - 1]) /
                       static_cast<double>(curve.steps[next] - curve.steps[next - 1]);
  return std::lerp(curve.values[next - 1], curve.values[next], share);
}

void add_outcome(const Run& run, Json& row) {
  const Json config = run.config();
  const Table metrics = run.metrics();
  const std::vector<Watch> watches = read_watches(config.at("drops"));
  const std::vector<Drop> drops = find_drops(metrics, watches);
  row["steps"] = config.value("/train/steps"_json_pointer, 0);
  row["metric"] = watches.empty() ? "loss" : watches.front().metric;
  if (const std::optional<Drop> first = main_drop(drops, watches)) {
    const Curve seconds = curve_of(metrics, "seconds");
    row["drop_step"] = first->step;
    row["drop_seconds"] = seconds.steps.empty() ? 0 : value_at(seconds, first->step);
  }
  row["drops"] = to_json(drops);
  if (!metrics.empty()) row["final"] = metrics.back();
  if (const auto step = read_summary(run).diverged_at) row["diverged_at"] = *step;
}

Json count_statuses(const Rows& rows) {
  std::map<std::string, int64_t> counts;
  for (const Json* row : rows) ++counts[row->at("status")];
  return counts;
}

/// Of `drop_step` or `drop_seconds`, whose clock in a row of metrics is `clock`.
Json survival_of(const Rows& settled, const std::string& key, const std::string& clock) {
  const auto last_seen = [&](const Json* row) {
    return row->at("final").is_null() ? 0 : row->at("final").value(clock, 0.0);
  };
  double horizon = 0;
  for (const Json* row : settled) {
    horizon = std::max({horizon, last_seen(row), clock == "step" ? row->at("steps").get<double>() : 0});
  }
  std::vector<Wait> waits;
  Json censored = Json::array();
  for (const Json* row : settled) {
    if (const Json& drop = row->at(key); !drop.is_null()) {
      waits.push_back({drop.get<double>(), false});
      continue;
    }
    // A diverged run will never drop. Censored where it diverged, it would count as likely to as those that went on.
    // The same goes for one that was stopped because it was not going to drop in time.
    waits.push_back({status_in(*row) == TrialStatus::finished ? last_seen(row) : horizon, true});
    censored.push_back(waits.back().time);
  }
  const Survival survival = kaplan_meier(waits);
  Json steps = Json::array();
  for (const auto& [time, share, low, high] : survival.steps) {
    steps.push_back({{"time", time}, {"share", share}, {"low", low}, {"high", high}});
  }
  return {{"median", or_null(survival.median)},
          {"low", waits.size() > 1 ? or_null(survival.low) : Json()},
          {"high", waits.size() > 1 ? or_null(survival.high) : Json()},
          {"survival", steps},
          {"censored", censored}};
}

/// The spread of each metric in the last rows of the runs that finished.
Json final_spreads(const Rows& rows) {
  Json values = Json::object(), spreads = Json::object();
  for (const Json* row : rows) {
    if (status_in(*row) != TrialStatus::finished) continue;
    for (const auto& [metric, value] : row->at("final").items()) {
      if (value.is_number() && metric != "step") values[metric].push_back(value);
    }
  }
  for (const auto& [metric, list] : values.items()) {
    const auto [mean, deviation, median, min, max] = spread_of(list.get<std::vector<double>>());
    spreads[metric] = {
        {"mean", mean}, {"deviation", or_null(deviation)}, {"median", median}, {"min", min}, {"max", max}};
  }
  return spreads;
}

Json summarize(const Cell& cell, const Rows& rows) {
  Rows settled;
  Json metric;
  for (const Json* row : rows) {
    if (is_settled(status_in(*row))) settled.push_back(row);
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
          {"final", final_spreads(rows)}};
}

}  // namespace

Json read_row(const fs::path& study, const Trial& trial, const Cell& cell) {
  Json row = describe(trial, cell);
  row["status"] = study_folder::status_of(study, trial.name);
  for (const char* key : {"steps", "metric", "drop_step", "drop_seconds", "final"}) row[key] = nullptr;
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

  Rows all;
  std::vector<Rows> by_cell(cells.size());
  for (const Json& row : study.runs) by_cell[row.at("cell")].push_back(all.emplace_back(&row));
  Json summaries = Json::array();
  for (size_t i = 0; i < cells.size(); ++i) summaries.push_back(summarize(cells[i], by_cell[i]));
  const bool is_whole = std::ranges::all_of(all, [](const Json* row) { return is_settled(status_in(*row)); });
  study.summary = {{"status", is_whole ? "finished" : "unfinished"},
                   {"runs", all.size()},
                   {"statuses", count_statuses(all)},
                   {"cells", std::move(summaries)}};
  return study;
}

void write_tables(const Study& study) {
  if (study.summary.is_null()) throw InputError("only a study that was read whole has tables");
  const study_folder::WriteLock lock(study.folder);
  write_table(study.folder / study_folder::runs, study.runs);
  write_json(study.folder / study_folder::summary, study.summary);
}

}  // namespace abrupt
