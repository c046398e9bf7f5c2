#include "curves/setbacks.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "curves/falls.hpp"
#include "curves/thresholds.hpp"

namespace abrupt {
namespace {

/// The steps for which a level must hold before a setback, over the steps before that level. A shorter stay is a dip.
constexpr double least_hold = 0.4;
/// The most steps that the middle half of an abrupt rise takes, over the steps before it.
constexpr double abrupt_rise_steps = 0.25;
/// What a divergence without a drop must lose, both of the value and of all that training had gained. A change of the
/// data or of the learning rate costs less.
constexpr double diverged_loss = 1.0 / 3;
/// A rise to this many times the first values is a divergence however slow. Grokking's hump stays below it.
constexpr double exploded_ratio = 10;
/// The fraction of the best loss before a spike by which the spike's end must beat that loss, to be a drop.
constexpr double progress_after_spike = 0.5;

/// The steps for which a drop must hold before a spike from which it comes back, over the steps before the drop.
/// Autocorrelated noise makes troughs that turn at once.
constexpr double least_hold_before_spike = 0.2;

/// The level that training has gained from. The first row is left out, as it may dwarf the others.
double early_median(const Trend& trend) { return trend[1].median; }

/// The rise from the knot `lowest` to the median `high`, which the knot `peak` has reached.
Setback rise_between(const Trend& trend, size_t lowest, size_t peak, double high) {
  const double low = trend[lowest].median;
  // A loss may explode by many orders of magnitude, so only the rise's part on the scale of the training is timed.
  const double span = std::min(high - low, std::max(early_median(trend) - low, std::abs(low)));
  Setback rise{.onset = peak - 1, .low = low, .mark = low + span / 4, .high = high};
  while (trend[rise.onset].median > rise.mark) --rise.onset;
  size_t top = rise.onset + 1;
  while (top < peak && trend[top].median < low + span * 3 / 4) ++top;
  rise.is_abrupt = trend[top].time - trend[rise.onset].time <= abrupt_rise_steps * trend[rise.onset].time;
  return rise;
}

/// The lowest level that a trend has held at its end, for this fraction of the steps before that level.
double held_level(const Trend& trend, double hold) { return trend.level_at(trend.back().time / (1 + hold)); }

/// Whether a rise from the level `held` to `high` takes the curve back over half of a fall. The end of a dip does not,
/// because the level that was held is the plateau's.
bool undoes(const Fall& fall, double held, double high) {
  return high >= fall.level(0.5) && high - held >= fall.height() / 4;
}

/// Whether a rise from the level `held` loses much of the training, beyond what noise explains.
bool ruins_training(const Trend& trend, const Setback& rise, double held) {
  const double lost = rise.high - held;
  const double first = std::max({std::abs(trend[0].median), std::abs(early_median(trend)), std::abs(held)});
  return (rise.is_abrupt || rise.high > exploded_ratio * first) &&
         lost >= diverged_loss * std::max({early_median(trend) - held, std::abs(held), std::abs(rise.high)}) &&
         lost >= threshold::relative_height * trend.scale(held, rise.high) &&
         lost >= threshold::minor_deviations * trend.noise(0, rise.onset, trend.size() - 1);
}

/// The rise after the knot whose median lies farthest below its level.
std::optional<Setback> longest_spike(const Trend& trend) {
  const auto erased = [&](size_t index) { return trend[index].level - trend[index].median; };
  const size_t lowest = std::ranges::max(std::views::iota(size_t{0}, trend.size()), {}, erased);
  if (erased(lowest) <= 0) return std::nullopt;
  for (size_t peak = lowest + 1; peak < trend.size(); ++peak) {
    if (trend[peak].median >= trend[lowest].level) return rise_between(trend, lowest, peak, trend[lowest].level);
  }
  return std::nullopt;
}

/// Whether a fall begins on the spike, and its steep part ends about where the curve was before the spike.
bool is_recovery(const Trend& trend, const Fall& fall, const Setback& spike) {
  return spike.is_abrupt && fall.corner > spike.onset && fall.before - spike.low >= fall.height() / 4 &&
         spike.low - trend[fall.knee].level < progress_after_spike * std::abs(spike.low);
}

}  // namespace

std::optional<Setback> divergence_of(const Trend& trend) {
  const size_t peak = trend.size() - 2;  // two knots must be up, so that an outlier is no divergence
  const double high = std::min(trend[peak].median, trend.back().median);
  const auto median = [&](size_t index) { return trend[index].median; };
  const size_t lowest = std::ranges::min(std::views::iota(size_t{0}, peak), {}, median);
  if (high <= median(lowest)) return std::nullopt;

  const Setback rise = rise_between(trend, lowest, peak, high);
  const Trend earlier = trend.up_to(rise.onset);
  const double held = held_level(earlier, least_hold);
  const bool undoes_a_drop =
      std::ranges::any_of(falls_of(earlier), [&](const Fall& fall) { return undoes(fall, held, high); });
  if (!undoes_a_drop && !ruins_training(trend, rise, held)) return std::nullopt;
  return rise;
}

std::vector<Drop> drops_around_spike(const Curve& curve, const Trend& trend) {
  std::vector<Drop> drops;
  std::vector<Fall> falls = falls_of(trend);
  if (const std::optional<Setback> spike = longest_spike(trend)) {
    std::erase_if(falls, [&](const Fall& fall) { return is_recovery(trend, fall, *spike); });
    const Trend earlier = trend.up_to(spike->onset);
    const std::vector<Fall> earlier_falls = falls_of(earlier);
    const auto is_before_spike = [&](const Fall& fall) { return fall.corner <= spike->onset; };
    const auto is_erased = [&](const Fall& fall) {
      // A short stay is a dip, unless the curve comes back to it for good by no other drop.
      const bool comes_back = trend.back().level <= fall.level(0.5) && std::ranges::all_of(falls, is_before_spike);
      return fall.height() >= threshold::height_despite_spike * trend.scale(fall.before, fall.after) &&
             undoes(fall, held_level(earlier, comes_back ? least_hold_before_spike : least_hold), spike->high);
    };
    if (spike->is_abrupt && std::ranges::any_of(earlier_falls, is_erased)) {
      for (const Fall& fall : earlier_falls) drops.push_back(to_drop(curve, earlier, fall));
      std::erase_if(falls, is_before_spike);
      for (Fall& fall : falls) fall.plateau = std::max(fall.plateau, spike->onset + 1);
    }
  }
  for (const Fall& fall : falls) drops.push_back(to_drop(curve, trend, fall));
  return drops;
}

}  // namespace abrupt
