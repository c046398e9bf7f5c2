#include "study/learning.hpp"

#include <numeric>

#include "abrupt/curves/statistics.hpp"
#include "abrupt/run/run.hpp"
#include "run/curves.hpp"
#include "study/rows.hpp"
#include "study/study_folder.hpp"
#include "study/waits.hpp"

namespace abrupt {
namespace {

/// The median `before` and the median `after` of at least one drop.
std::pair<double, double> median_ends(const std::vector<Drop>& drops) {
  std::vector<double> befores, afters;
  for (const Drop& drop : drops) {
    befores.push_back(drop.before);
    afters.push_back(drop.after);
  }
  return {spread_of(befores).median, spread_of(afters).median};
}

/// The curve that a level is a value of, as a row names it. A level says nothing of a run that watches another.
Json watch_in(const Json& row) { return Json::array({row.at("metric"), row.at("direction")}); }

std::vector<Drop> main_drops_in(const RunRows& rows) {
  std::vector<Drop> drops;
  for (const Json* row : rows) {
    for (const Json& drop : row->at("drops")) {
      if (drop.at("metric") == row->at("metric") && drop.at("step") == row->at("drop_step"))
        drops.push_back({.metric = drop.at("metric"), .before = drop.at("before"), .after = drop.at("after")});
    }
  }
  return drops;
}

void add_learned_step(const std::filesystem::path& study, double level, Json& row) {
  // The curve of a diverged run has left every level, whatever its last finite value.
  if (status_in(row) == TrialStatus::diverged || status_in(row) == TrialStatus::damaged) return;
  const Table metrics = Run(study / row.at("run").get<std::string>()).metrics();
  const Direction direction = row.at("direction") == "up" ? Direction::up : Direction::down;
  if (const std::optional<int64_t> step = learned_step(curve_of(metrics, row.at("metric")), level, direction))
    row.update({{"learned_step", *step}, {"learned_seconds", seconds_at(metrics, *step)}});
}

/// `settled` and `first` are the ended runs that the level applies to, of this cell and of the first.
Json learning_of(const RunRows& settled, const RunRows& first, const std::optional<double>& level) {
  const auto learned =
      std::ranges::count_if(settled, [](const Json* row) { return row->at("learned_step") != nullptr; });
  Json crosses;
  if (const std::vector<Drop> drops = main_drops_in(settled); level && !drops.empty()) {
    const auto [before, after] = median_ends(drops);
    crosses = (before - *level) * (after - *level) < 0;
  }
  return {{"learned", settled.empty() ? Json() : Json(learned)},
          {"learned_step", survival_of(settled, "learned_step", "step")},
          {"learned_seconds", survival_of(settled, "learned_seconds", "seconds")},
          {"p", &settled == &first ? Json() : or_null(log_rank_between(first, settled, "learned_step"))},
          {"drops_cross_level", crosses}};
}

}  // namespace

std::optional<double> level_between(const std::vector<Drop>& main_drops) {
  if (main_drops.empty()) return std::nullopt;
  const auto [before, after] = median_ends(main_drops);
  return std::midpoint(before, after);
}

std::optional<int64_t> learned_step(const Curve& curve, double level, Direction direction) {
  const auto is_past = [&](double value) { return direction == Direction::up ? value > level : value < level; };
  size_t first = curve.values.size();
  while (first > 0 && is_past(curve.values[first - 1])) --first;
  return first < curve.steps.size() ? std::optional(curve.steps[first]) : std::nullopt;
}

void add_learning(std::span<Study> studies) {
  Json watch = Json::array({nullptr, nullptr});  // that of the first run that has started
  std::optional<double> level;
  RunRows watching;
  for (Study& study : studies) {
    if (!level) level = study_folder::read_level(study.folder);
    for (Json& row : study.runs) {
      row.update({{"learned_step", nullptr}, {"learned_seconds", nullptr}});
      if (row.at("metric").is_null()) continue;
      if (watching.empty()) watch = watch_in(row);
      if (watch_in(row) == watch) watching.push_back(&row);
    }
  }
  if (!level) level = level_between(main_drops_in(settled_among(watching)));

  std::vector<Json*> cells;
  std::vector<RunRows> settled;  // by cell
  for (Study& study : studies) {
    study.summary.update({{"level", or_null(level)}, {"level_metric", watch.front()}});
    const size_t first = cells.size();
    for (Json& cell : study.summary.at("cells")) cells.push_back(&cell);
    settled.resize(cells.size());
    for (Json& row : study.runs) {
      if (!level || row.at("metric").is_null() || watch_in(row) != watch) continue;
      add_learned_step(study.folder, *level, row);
      if (is_settled(status_in(row))) settled[first + row.at("cell").get<size_t>()].push_back(&row);
    }
  }
  for (size_t i = 0; i < cells.size(); ++i) cells[i]->update(learning_of(settled[i], settled.front(), level));
}

}  // namespace abrupt
