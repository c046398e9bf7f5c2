#include "curves/criteria.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "curves/thresholds.hpp"

namespace abrupt {
namespace {

/// What the curve falls in all, seen from a corner at `time`. The opening fall may dwarf the rest, so the first 32nd
/// of that time is left out, and what the curve falls up to a quarter of it counts for a tenth.
double total_fall(const Trend& trend, double time) {
  const double bottom = trend.back().level, early = trend.level_at(std::max(time / 32, trend[1].time));
  return std::max(trend.level_at(time / 4) - bottom, (early - bottom) / 10);
}

/// A bend, measured for the criteria of a drop.
class Candidate {
 public:
  Candidate(const Trend& trend, const Bend& bend, double since_first_drop)
      : trend_(trend),
        bend_(bend),
        first_(trend[bend.first]),
        corner_(trend[bend.corner]),
        last_(trend[bend.last]),
        is_first_(since_first_drop == 0),
        height_(corner_.level - last_.level),
        plateau_steps_(corner_.time - first_.time),
        total_(std::max(since_first_drop, total_fall(trend, corner_.time))) {}

  bool meets_criteria() const {
    return has_plateau() && is_large() && is_fast() && is_progress() && lasts() && is_sudden() && !is_opening_fall();
  }

 private:
  double half_level() const { return corner_.level - height_ / 2; }
  double first_half_steps() const { return trend_.time_under(half_level()) - corner_.time; }
  /// The fall per step in its first half.
  double speed() const { return height_ / 2 / first_half_steps(); }
  double plateau_speed() const { return (first_.level - corner_.level) / plateau_steps_; }
  double noise() const { return trend_.noise(bend_.first, bend_.corner, bend_.last); }
  /// The level after training for twice as many steps.
  double settled() const { return trend_.level_at(2 * last_.time); }
  double scale() const { return trend_.scale(corner_.level, last_.level); }
  double relative_height() const { return height_ / scale(); }
  /// Whether the height is this fraction of the total, or else divides a loss several times.
  bool amounts_to(double fraction) const {
    return height_ >= fraction * total_ || (last_.level >= 0 && corner_.level >= threshold::loss_ratio * last_.level);
  }

  bool has_plateau() const {
    const bool is_only_first_rows = corner_.row < threshold::plateau_rows;
    return corner_.row - first_.row + 1 >= threshold::plateau_rows &&
           plateau_steps_ >= threshold::plateau_length * corner_.time &&
           (!is_only_first_rows || corner_.level - settled() >= threshold::after_first_rows * total_);
  }

  /// Whether the bend is all that a nearly noiseless loss does, so that the loss's offset may mean nothing.
  bool is_sole_fall() const {
    const double range = std::max(trend_[0].level, trend_[0].median) - trend_.back().level;
    return !trend_.is_accuracy() && height_ >= threshold::sole_height * range &&
           height_ >= threshold::sole_deviations * noise();
  }

  bool is_large() const {
    const double float_error = std::max(1e-12 * std::abs(corner_.level), 1e-250);
    return height_ > std::max(threshold::rounding_units * trend_.resolution(), float_error) &&
           amounts_to(threshold::minor_height) && (relative_height() >= threshold::relative_height || is_sole_fall());
  }

  bool is_fast() const {
    const double pace = speed() * corner_.time / scale();
    return pace >= (trend_.is_accuracy() ? threshold::accuracy_pace : threshold::loss_pace) || is_sole_fall();
  }

  /// Whether the curve gets well below its earlier best, unlike that of a model which collapses to chance. A spike on a
  /// smooth decay also leaves a plateau and a step in the levels, but the medians on that plateau fall and rise again.
  bool is_progress() const {
    constexpr double entry_length = 0.03, low_quantile = 0.2;  // of the plateau
    const double best = trend_.best(bend_.corner);
    const double entry = trend_.quantile(bend_.first, trend_.knot_at(first_.time + entry_length * plateau_steps_), 0);
    const double lost = std::min(entry, corner_.level) - trend_.quantile(bend_.first, bend_.corner, low_quantile);
    const double needed =
        std::min(threshold::progress_of_height * height_, threshold::progress_of_best * std::abs(best));
    // An accuracy that first sank below chance gains nothing by coming back.
    const double least = trend_.is_accuracy() ? threshold::relative_height * scale() : 0;
    return best - settled() >= std::max(needed, least) && lost <= threshold::lost_on_plateau * height_;
  }

  /// Whether the curve stays down for most of as many steps again, or for most of the rest of the run, unlike a dip.
  bool lasts() const {
    const size_t half = trend_.knot_under(half_level());
    const auto is_down_until = [&](size_t last) {
      return trend_.quantile(half, last, threshold::time_down) <= half_level();
    };
    return is_down_until(trend_.knot_at(2 * trend_[half].time)) ||
           (relative_height() >= threshold::height_despite_spike && is_down_until(trend_.size() - 1));
  }

  /// The steps of the plateau over the steps of the fall's first half. A loss that rose before it fell, as in grokking,
  /// is also measured from where it is back at its earlier best.
  double abruptness() const {
    const double plain = plateau_steps_ / first_half_steps(), best = trend_.best(bend_.corner);
    if (best >= corner_.level - height_ / 4) return plain;
    const double back = trend_.time_under(best);
    return std::max(plain, (back - first_.time) / (trend_.time_under((best + settled()) / 2) - back));
  }

  /// Whether the corner lies this many standard deviations of the noise above the bend's chord.
  bool is_clear(double deviations) const {
    const bool is_dominant =
        relative_height() >= threshold::dominant_relative_height && height_ >= threshold::dominant_height * total_;
    const double evidence = static_cast<double>(corner_.row - first_.row) * relative_height();
    const double needed = is_dominant ? threshold::dominant_deviations
                                      : deviations * (1 + threshold::weak_evidence / (evidence * evidence));
    return depth(trend_, bend_) >= needed * noise();
  }

  bool has_shape(const threshold::Shape& shape, double deviations) const {
    return speed() >= shape.speedup * plateau_speed() && abruptness() >= shape.abruptness && is_clear(deviations);
  }

  bool is_sudden() const {
    using namespace threshold;
    const double plateau_part = plateau_steps_ / corner_.time;  // of the steps so far
    const bool is_main = height_ >= main_height * total_, is_long = plateau_part >= long_plateau;
    const bool slows = slows_down(trend_, bend_);

    const double highest_start = first_.level + from_start_fall * height_ + trend_.scatter(bend_.corner);
    if (plateau_part >= from_start_plateau && trend_[0].level <= highest_start) {
      const bool is_finished = slows || relative_height() >= finished_height;
      return has_shape(is_finished ? from_start : unfinished, is_main ? main_deviations : minor_deviations);
    }
    // After a bump the curve slows down again, which it does not at the end of a learning rate's schedule.
    const bool is_bump = is_first_ && slows && plateau_part >= bump_plateau && last_.row >= corner_.row + bump_rows;
    if (is_bump && has_shape(bump, bump_deviations)) return true;
    if (is_main && is_long) return has_shape(main_drop, main_deviations);
    const double speedup = std::max(stage.speedup, stage_flatness / plateau_part);
    return (is_long || amounts_to(stage_height)) && has_shape({speedup, stage.abruptness}, minor_deviations);
  }

  /// What the curve falls as a smooth decay after the bend, in stretches that each multiply the step by √2. The first
  /// is left out as the end of the bend's own fall. None counts for more than the one before, so later drops add
  /// nothing.
  double smooth_tail() const {
    constexpr double stretch = std::numbers::sqrt2;
    const auto gain_from = [&](double time) { return trend_.level_at(time) - trend_.level_at(stretch * time); };
    double tail = 0, gain = gain_from(last_.time), time = stretch * last_.time;
    while (time < trend_.back().time) {
      gain = std::min(gain, gain_from(time));
      tail += gain;
      time *= stretch;
    }
    return tail;
  }

  /// Whether the bend is a warm-up or a shoulder at the top of the fall with which training begins. Most of that fall
  /// is still to come, and much of it as a smooth decay.
  bool is_opening_fall() const {
    const double tail = smooth_tail();
    const bool is_flat = speed() >= threshold::stage.speedup * plateau_speed();
    return is_first_ && trend_[0].level - corner_.level < height_ + tail &&
           tail > (is_flat ? threshold::tail_after_warm_up : threshold::tail_after_shoulder) * height_ &&
           abruptness() < threshold::step_abruptness;
  }

  const Trend& trend_;
  Bend bend_;
  const Knot &first_, &corner_, &last_;
  bool is_first_;  ///< no drop comes before the bend
  double height_;
  double plateau_steps_;
  double total_;
};

}  // namespace

bool is_drop(const Trend& trend, const Bend& bend, double since_first_drop) {
  return Candidate(trend, bend, since_first_drop).meets_criteria();
}

bool slows_down(const Trend& trend, const Bend& bend) {
  const Knot &corner = trend[bend.corner], &last = trend[bend.last];
  const double fall_steps = last.time - corner.time;
  const double later_steps = std::min(std::max(fall_steps, last.time / 2), trend.back().time - last.time);
  if (later_steps < fall_steps / 4) return false;  // too little of the curve follows to tell
  const double later_speed = (last.level - trend.level_at(last.time + later_steps)) / later_steps;
  return later_speed <= (corner.level - last.level) / fall_steps / 2;
}

}  // namespace abrupt
