#include "study/waits.hpp"

#include <algorithm>

#include "abrupt/curves/statistics.hpp"
#include "study/rows.hpp"

namespace abrupt {
namespace {

/// The two extremes for a run that `--censor` stopped: its wait ended right then, or outlasts the cell's longest run.
/// Censored where it was stopped, it would count as likely to end its wait as those that were left to go on.
enum class Stopped { soonest, latest };

double last_seen(const Json& row, const std::string& clock) {
  return row.at("final").is_null() ? 0 : row.at("final").value(clock, 0.0);
}

std::vector<Wait> waits_of(const RunRows& settled, const std::string& key, const std::string& clock, Stopped stopped) {
  double horizon = 0;
  for (const Json* row : settled) {
    horizon = std::max({horizon, last_seen(*row, clock), clock == "step" ? row->at("steps").get<double>() : 0});
  }
  std::vector<Wait> waits;
  for (const Json* row : settled) {
    if (const Json& time = row->at(key); !time.is_null()) {
      waits.push_back({time.get<double>(), false});
    } else if (status_in(*row) == TrialStatus::censored && stopped == Stopped::soonest) {
      waits.push_back({last_seen(*row, clock), false});
    } else {  // a diverged run waits for ever
      waits.push_back({status_in(*row) == TrialStatus::finished ? last_seen(*row, clock) : horizon, true});
    }
  }
  return waits;
}

Json steps_of(const Survival& survival) {
  Json steps = Json::array();
  for (const auto& [time, share, low, high] : survival.steps) {
    steps.push_back({{"time", time}, {"share", share}, {"low", low}, {"high", high}});
  }
  return steps;
}

}  // namespace

RunRows settled_among(const RunRows& rows) {
  RunRows settled;
  std::ranges::copy_if(rows, std::back_inserter(settled), [](const Json* row) { return is_settled(status_in(*row)); });
  return settled;
}

Json survival_of(const RunRows& settled, const std::string& key, const std::string& clock) {
  const std::vector<Wait> waits = waits_of(settled, key, clock, Stopped::latest);
  const Survival latest = kaplan_meier(waits), soonest = kaplan_meier(waits_of(settled, key, clock, Stopped::soonest));
  Json censored = Json::array(), stops = Json::array();
  for (size_t i = 0; i < waits.size(); ++i) {
    if (!waits[i].censored) continue;
    censored.push_back(waits[i].time);
    if (status_in(*settled[i]) == TrialStatus::censored) stops.push_back(last_seen(*settled[i], clock));
  }
  Json found = {{"median", or_null(latest.median)},
                {"low", waits.size() > 1 ? or_null(soonest.low) : Json()},
                {"high", waits.size() > 1 ? or_null(latest.high) : Json()},
                {"survival", steps_of(latest)},
                {"censored", censored}};
  if (!stops.empty())
    found["stopped"] = {{"times", stops}, {"median", or_null(soonest.median)}, {"survival", steps_of(soonest)}};
  return found;
}

std::optional<double> log_rank_between(const RunRows& first, const RunRows& second, const std::string& key) {
  const auto test = [&](Stopped in_first, Stopped in_second) {
    return log_rank(waits_of(first, key, "step", in_first), waits_of(second, key, "step", in_second));
  };
  const auto one = test(Stopped::soonest, Stopped::latest), other = test(Stopped::latest, Stopped::soonest);
  if (!one || !other) return std::nullopt;
  return one->z * other->z < 0 ? 1 : std::max(one->p, other->p);
}

}  // namespace abrupt
