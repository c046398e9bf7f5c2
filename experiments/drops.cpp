#include <algorithm>
#include <cmath>
#include <iostream>

#include "abrupt/curves/statistics.hpp"
#include "abrupt/run/run.hpp"
#include "commands.hpp"
#include "config/parts.hpp"
#include "console.hpp"
#include "curves/logs/overview.hpp"
#include "run/curves.hpp"
#include "run/layout.hpp"

namespace abrupt::command {
namespace {

/// How many runs dropped, and when. One that did not counts as having waited at least as long as it was logged.
Json statistics_of(const std::vector<Wait>& waits) {
  const Survival survival = kaplan_meier(waits);
  const auto or_null = [](const std::optional<double>& step) { return step ? Json(*step) : Json(); };
  return {{"runs", waits.size()},
          {"dropped", std::ranges::count(waits, false, &Wait::censored)},
          {"drop_step",
           {{"median", or_null(survival.median)}, {"low", or_null(survival.low)}, {"high", or_null(survival.high)}}}};
}

std::string describe_statistics(const Json& statistics) {
  std::string count = detail::concat(statistics["dropped"], " of ", statistics["runs"], " runs have a drop.");
  const Json& first = statistics["drop_step"];
  if (first["median"].is_null()) return count;
  const auto step = [&](const char* key) {
    return first[key].is_null() ? "beyond the last" : std::to_string(std::llround(first[key].get<double>()));
  };
  return detail::concat(count, " The median first drop is at step ", step("median"), " (95% interval: ", step("low"),
                        " to ", step("high"), ").");
}

std::string describe_divergence(const Divergence& divergence) {
  return detail::concat(divergence.metric, " diverges at step ", divergence.step, ", from ", brief(divergence.before),
                        " to ", brief(divergence.after), ", and does not recover");
}

/// A run's folder is read as any log is, so say if the run itself looks at another curve.
void warn_of_other_watch(const std::filesystem::path& path, const Drops& arguments) {
  if (!run_folder::holds_run(path)) return;
  const std::vector<Watch> watches = read_watches(Run(path).config().at("drops"));
  const auto is_asked = [&](const Watch& watch) {
    return watch.metric == arguments.options.metric && watch.direction == arguments.direction.value_or(watch.direction);
  };
  if (watches.empty() || std::ranges::any_of(watches, is_asked)) return;
  warn(detail::concat(path, " itself watches another curve: --metric ", watches.front().metric,
                      watches.front().direction == Direction::up ? " --direction up" : ""));
}

}  // namespace

Status run(const Drops& arguments, const Context& context) {
  const std::vector<logs::Overview> logged = logs::read_metric(arguments.logs, arguments.options, warn);
  warn_of_other_watch(arguments.logs.front(), arguments);
  const bool several = logged.size() > 1;
  Json result = {{"drops", Json::array()}};
  std::string text;
  std::vector<Wait> waits;
  int64_t latest_step = 0;
  for (const logs::Overview& overview : logged) latest_step = std::max(latest_step, overview.run.curve.steps.back());
  for (const logs::Overview& overview : logged) {
    const auto& [name, curve] = overview.run;
    auto [direction, drops, divergence] = find_events(curve, arguments.direction);
    if (!divergence) divergence = overview.not_finite;
    const std::string label = several ? name + ": " : "";
    for (const Drop& drop : drops) {
      result["drops"].push_back(to_json(drop));
      if (several) result["drops"].back()["run"] = name;
      text += label + describe(drop) + '\n';
    }
    if (drops.empty()) text += label + "No drop was found in " + curve.metric + ".\n";
    if (divergence) {
      result["divergences"].push_back(to_json(*divergence));
      if (several) result["divergences"].back()["run"] = name;
      text += label + describe_divergence(*divergence) + '\n';
    }
    if (!several) break;
    const Json first = drops.empty() ? Json() : Json(drops.front().step);
    result["runs"].push_back({{"run", name}, {"last_step", curve.steps.back()}, {"drop_step", first}});
    const int64_t waited = divergence ? latest_step : curve.steps.back();  // a run that diverged will never drop
    waits.push_back({static_cast<double>(drops.empty() ? waited : drops.front().step), drops.empty()});
  }
  if (several) {
    result["statistics"] = statistics_of(waits);
    text += describe_statistics(result["statistics"]) + '\n';
  }
  if (context.json) {
    print_result(result, context);
  } else {
    std::cout << text;
  }
  return success;
}

}  // namespace abrupt::command
