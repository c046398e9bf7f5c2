#include "abrupt/curves/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "abrupt/core/error.hpp"

namespace abrupt {
namespace {

constexpr double normal_quantile = 1.959963984540054;  // of 0.975
constexpr double rounding = 1e-9;                      // a product of fractions may miss an exact half by this

/// The time of the first step at which `edge` is at most `level`.
std::optional<double> reaching(const std::vector<SurvivalStep>& steps, double SurvivalStep::* edge, double level) {
  const auto found = std::ranges::find_if(steps, [&](const SurvivalStep& step) { return step.*edge <= level; });
  return found == steps.end() ? std::nullopt : std::optional(found->time);
}

void require_finite(const std::vector<Wait>& waits) {
  if (!std::ranges::all_of(waits, [](const Wait& wait) { return std::isfinite(wait.time); })) {
    throw InputError("the time of a wait must be finite");
  }
}

}  // namespace

Survival kaplan_meier(std::vector<Wait> waits) {
  require_finite(waits);
  std::ranges::sort(waits, {}, &Wait::time);
  Survival survival;
  double share = 1, greenwood = 0;
  for (auto first = waits.begin(); first != waits.end();) {
    const double time = first->time;
    const auto later = std::ranges::upper_bound(first, waits.end(), time, {}, &Wait::time);
    const auto at_risk = static_cast<double>(waits.end() - first);
    const auto drops = static_cast<double>(std::ranges::count(first, later, false, &Wait::censored));
    first = later;
    if (drops == 0) continue;
    if (drops == at_risk) {
      survival.steps.push_back({time, 0, 0, 0});
      break;
    }
    share *= 1 - drops / at_risk;
    greenwood += drops / (at_risk * (at_risk - drops));
    const double power = std::exp(normal_quantile * std::sqrt(greenwood) / -std::log(share));
    survival.steps.push_back({time, share, std::pow(share, power), std::pow(share, 1 / power)});
  }
  // Where the share stays at exactly a half, the middle of that stretch: without censoring, the ordinary median.
  if (const std::optional<double> half = reaching(survival.steps, &SurvivalStep::share, 0.5 + rounding)) {
    survival.median = (*half + reaching(survival.steps, &SurvivalStep::share, 0.5 - rounding).value_or(*half)) / 2;
  }
  survival.low = reaching(survival.steps, &SurvivalStep::low, 0.5);
  survival.high = reaching(survival.steps, &SurvivalStep::high, 0.5);
  return survival;
}

std::optional<LogRank> log_rank(const std::vector<Wait>& first, const std::vector<Wait>& second) {
  struct Tally {
    double left = 0, ended = 0, first_left = 0, first_ended = 0;  // a censored run leaves without ending its wait
  };
  std::map<double, Tally> by_time;
  const auto add = [&](const std::vector<Wait>& waits, double is_first) {
    require_finite(waits);
    for (const auto& [time, censored] : waits) {
      Tally& tally = by_time[time];
      tally.left += 1;
      tally.first_left += is_first;
      if (censored) continue;
      tally.ended += 1;
      tally.first_ended += is_first;
    }
  };
  add(first, 1);
  add(second, 0);
  auto at_risk = static_cast<double>(first.size() + second.size()), first_at_risk = static_cast<double>(first.size());
  double excess = 0, variance = 0;
  for (const auto& [time, tally] : by_time) {
    const double share = first_at_risk / at_risk;
    excess += tally.first_ended - tally.ended * share;
    if (at_risk > 1) variance += tally.ended * share * (1 - share) * (at_risk - tally.ended) / (at_risk - 1);
    at_risk -= tally.left;
    first_at_risk -= tally.first_left;
  }
  if (variance == 0) return std::nullopt;
  const double z = excess / std::sqrt(variance);
  return LogRank{z, std::erfc(std::abs(z) / std::numbers::sqrt2)};
}

Spread spread_of(std::vector<double> values) {
  if (values.empty()) throw InputError("a spread needs at least one value");
  std::ranges::sort(values);
  const size_t size = values.size();
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(size);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, size > 1 ? std::optional(std::sqrt(squares / static_cast<double>(size - 1))) : std::nullopt,
          std::midpoint(values[(size - 1) / 2], values[size / 2]), values.front(), values.back()};
}

}  // namespace abrupt
