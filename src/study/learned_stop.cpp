#include "study/learned_stop.hpp"

#include "config/parts.hpp"
#include "io/json_files.hpp"
#include "study/learning.hpp"
#include "study/study_folder.hpp"

namespace abrupt {

Monitor LearnedStop::around(const Monitor& inner) {
  level_ = study_folder::read_level(study_).value_or(0);
  const auto on_progress = [&](const Progress& progress) {
    if (inner.on_progress) inner.on_progress(progress);
    if (progress.row.contains("step")) look(progress.row);
  };
  return {on_progress, inner.on_warning, [&] { return has_learned() || (inner.should_stop && inner.should_stop()); }};
}

void LearnedStop::look(const Json& row) {
  if (!curve_.steps.empty() && curve_.steps.back() == row.at("step")) return;
  if (!watch_) {
    const std::vector<Watch> watches = read_watches(Run(study_ / run_).config().at("drops"));
    watch_ = watches.empty() ? Watch() : watches.front();
  }
  if (!row.value(watch_->metric, Json()).is_number()) return;
  curve_.steps.push_back(row.at("step"));
  curve_.values.push_back(row.at(watch_->metric));
}

bool LearnedStop::has_learned() const {
  constexpr size_t rows_past_level = 3;
  if (!watch_ || curve_.steps.size() < rows_past_level) return false;
  return learned_step(curve_, level_, watch_->direction).value_or(INT64_MAX) <=
         curve_.steps[curve_.steps.size() - rows_past_level];
}

bool LearnedStop::record(RunStatus status) const {
  if (!has_learned() || status != RunStatus::interrupted) return false;
  write_json(study_folder::learned_note(study_, run_), {{"level", level_}});
  return true;
}

}  // namespace abrupt
