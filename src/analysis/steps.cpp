#include "analysis/steps.hpp"

#include <algorithm>
#include <cstdlib>

#include "run/layout.hpp"

namespace abrupt::analysis {
namespace {

std::set<int64_t> around_main_drop(const Run& run, int64_t final_step, const Warn& warn) {
  const auto checkpoints = run.checkpoints();
  const std::optional<Drop> found = run.main_drop();
  if (!found) {
    if (checkpoints.front() < final_step)
      warn("the run has no drop to look on both sides of, so its first and last checkpoints are analysed");
    return {checkpoints.front(), final_step};
  }

  const Drop& drop = *found;
  const auto from_middle = [&](int64_t step) { return std::abs(drop.plateau_start + drop.start - 2 * step); };
  int64_t before = std::ranges::min(checkpoints, {}, from_middle);
  if (before < drop.plateau_start || before > drop.start) {
    before = run.checkpoint_before(drop.start);
    warn(detail::concat("no checkpoint lies on the plateau, steps ", drop.plateau_start, " to ", drop.start,
                        ", so that of step ", before, " is analysed"));
  }
  return {before, std::min(run.checkpoint_after(drop.end), final_step), final_step};
}

/// Adds the checkpoints nearest to `count` even steps from `first` to `last`.
void add_evenly(std::set<int64_t>& steps, const std::vector<int64_t>& checkpoints, int64_t first, int64_t last,
                int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    const int64_t wanted = first + (last - first) * index / (count - 1);
    steps.insert(std::ranges::min(checkpoints, {}, [&](int64_t step) { return std::abs(step - wanted); }));
  }
}

}  // namespace

Steps choose_steps(const Run& run, const std::vector<int64_t>& asked, int64_t final_step, const Warn& warn) {
  constexpr int64_t through_drop = 6, up_to_drop = 4, after_drop = 3;
  std::vector<int64_t> checkpoints = run.checkpoints();
  for (const int64_t step : asked) run_folder::require_checkpoint(run.folder(), checkpoints, step);
  const std::set<int64_t> few =
      asked.empty() ? around_main_drop(run, final_step, warn) : std::set(asked.begin(), asked.end());
  Steps steps = {few, few};
  if (const std::optional<Drop> drop = run.main_drop(); drop && asked.empty()) {
    std::erase_if(checkpoints, [&](int64_t step) { return step > final_step; });
    add_evenly(steps.for_cheap, checkpoints, 0, drop->start, up_to_drop);
    add_evenly(steps.for_cheap, checkpoints, drop->start, drop->end, through_drop);
    add_evenly(steps.for_cheap, checkpoints, drop->end, final_step, after_drop);
  }
  return steps;
}

}  // namespace abrupt::analysis
