#include "dynamics/bends.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace abrupt {
namespace {

enum class Side { above, below };

/// How far the knot `index` lies above the line from `first` to `last`.
double bulge(const Trend& trend, size_t first, size_t index, size_t last) {
  const Knot &left = trend[first], &knot = trend[index], &right = trend[last];
  return knot.level - std::lerp(left.level, right.level, (knot.time - left.time) / (right.time - left.time));
}

/// Where a string pulled tight along one `side` of the trend leaves it, each stretch with its farthest knot. From
/// `below` these are the bends. From `above` they are the rests between one fall and the next.
std::vector<Bend> gaps(const Trend& trend, size_t first, size_t last, Side side) {
  const double sign = side == Side::above ? 1 : -1;
  std::vector<size_t> hull;
  for (size_t index = first; index <= last; ++index) {
    while (hull.size() > 1 && sign * bulge(trend, hull[hull.size() - 2], hull.back(), index) < 0) hull.pop_back();
    hull.push_back(index);
  }
  std::vector<Bend> found;
  for (size_t edge = 1; edge < hull.size(); ++edge) {
    const size_t left = hull[edge - 1], right = hull[edge];
    if (right - left < 2) continue;
    const auto distance = [&](size_t index) { return -sign * bulge(trend, left, index, right); };
    found.push_back({left, std::ranges::max(std::views::iota(left + 1, right), {}, distance), right});
  }
  return found;
}

double depth(const Trend& trend, const Bend& bend) {
  return std::abs(bulge(trend, bend.first, bend.corner, bend.last));
}

/// What the curve falls in all, seen from a corner at `time`. The fall at the start of training may dwarf the rest, so
/// its beginning is left out and its middle counts for a tenth.
double total_fall(const Trend& trend, double time) {
  const double bottom = trend.back().level, early = trend.level_at(std::max(time / 32, trend[1].time));
  return std::max(trend.level_at(time / 4) - bottom, (early - bottom) / 10);
}

/// Whether the curve goes on at half the speed of the fall or less.
bool slows_down(const Trend& trend, const Bend& bend) {
  const Knot &corner = trend[bend.corner], &last = trend[bend.last];
  const double span = last.time - corner.time;
  const double beyond = std::min(std::max(span, last.time / 2), trend.back().time - last.time);
  return beyond >= span / 4 &&
         (last.level - trend.level_at(last.time + beyond)) / beyond <= (corner.level - last.level) / span / 2;
}

/// A bend, and the tests that make it a drop. Their thresholds were chosen on the families of curves in the tests and
/// on real runs.
class Candidate {
 public:
  /// `earlier` is what the curve falls from its first drop on, if one comes before this bend, and else 0.
  Candidate(const Trend& trend, const Bend& bend, double earlier)
      : trend_(trend),
        bend_(bend),
        first_(trend[bend.first]),
        corner_(trend[bend.corner]),
        last_(trend[bend.last]),
        is_first_(earlier == 0),
        height_(corner_.level - last_.level),
        wait_(corner_.time - first_.time),
        total_(std::max(earlier, total_fall(trend, corner_.time))) {}

  bool is_drop() const { return has_plateau() && is_large() && is_progress() && lasts() && is_sudden(); }

 private:
  double middle() const { return corner_.level - height_ / 2; }
  double noise() const { return trend_.noise(bend_.first, bend_.corner, bend_.last); }
  /// Where the curve is when it has trained as long again.
  double settled() const { return trend_.level_at(2 * last_.time); }
  /// The height as a share of the loss, or of a whole accuracy.
  double relative_height() const {
    return trend_.is_share() ? height_ : height_ / std::max(std::abs(corner_.level), std::abs(last_.level));
  }
  /// Whether it counts beside the whole fall, or divides a loss by three, which a logarithmic axis shows at any scale.
  bool amounts_to(double share) const {
    return height_ >= share * total_ || (last_.level >= 0 && corner_.level >= 3 * last_.level);
  }

  /// The first three rows of a run are little evidence of a plateau, unless most of the fall ends it.
  bool has_plateau() const {
    return corner_.row >= first_.row + 2 && wait_ >= corner_.time / 20 &&
           (corner_.row > 2 || corner_.level - settled() >= total_ * 2 / 3);
  }

  bool is_large() const {
    const double rounding = std::max({2.5 * trend_.resolution(), 1e-12 * std::abs(corner_.level), 1e-250});
    if (height_ <= rounding || !amounts_to(0.05)) return false;
    if (relative_height() >= 0.06) return true;
    // A curve that does nothing else, and has next to no noise, may have an offset that means nothing.
    const double range = std::max(trend_[0].level, trend_[0].median) - trend_.back().level;
    return !trend_.is_share() && height_ >= 0.8 * range && height_ >= 100 * noise();
  }

  /// Whether the curve gets well below where it had been, unlike that of a model which dies. A spike on a smooth decay
  /// leaves a plateau and a step in the levels too, but shows as ground that was gained on that plateau and lost again.
  bool is_progress() const {
    const double best = trend_.best(bend_.corner);
    const double entry = trend_.quantile(bend_.first, trend_.knot_at(first_.time + 0.03 * wait_), 0);
    const double lost = std::min(entry, corner_.level) - trend_.quantile(bend_.first, bend_.corner, 0.2);
    return best - settled() >= std::min(0.6 * height_, std::abs(best) / 4) && lost <= height_ / 10;
  }

  /// Whether the curve stays down for most of as many steps again, unlike in a dip.
  bool lasts() const {
    const size_t half = trend_.knot_under(middle());
    return trend_.quantile(half, trend_.knot_at(2 * trend_[half].time), 0.7) <= middle();
  }

  /// The length of the plateau over that of the first half of the fall. A loss that rose before it fell, as in
  /// grokking, has gained nothing until it is back where it had been.
  double abruptness() const {
    const double plain = wait_ / (trend_.time_under(middle()) - corner_.time), best = trend_.best(bend_.corner);
    if (best >= corner_.level - height_ / 4) return plain;
    const double back = trend_.time_under(best);
    return std::max(plain, (back - first_.time) / (trend_.time_under((best + settled()) / 2) - back));
  }

  /// Whether the corner stands this many deviations of noise above the bend's chord. Chance seldom halves a loss and
  /// makes most of its fall, so that needs fewer. It often makes a few quiet rows and a small step, which need more.
  bool is_clear(double deviations) const {
    const bool dominates = relative_height() >= 0.5 && height_ >= 0.6 * total_;
    const double evidence = static_cast<double>(corner_.row - first_.row) * relative_height();
    return depth(trend_, bend_) >= (dominates ? 3 : deviations * (1 + 0.4 / (evidence * evidence))) * noise();
  }

  /// Each kind of drop has its look-alike, and so asks for a shape of its own.
  bool is_sudden() const {
    const double speed = height_ / 2 / (trend_.time_under(middle()) - corner_.time);
    const auto shows = [&](double speedup, double least_abruptness, double deviations) {
      return speed >= speedup * (first_.level - corner_.level) / wait_ && abruptness() >= least_abruptness &&
             is_clear(deviations);
    };
    const double share = wait_ / corner_.time;  // of the steps so far
    const bool is_main = height_ >= 0.3 * total_, is_long = share >= 1.0 / 3, slows = slows_down(trend_, bend_);
    // A curve has room for many more small falls than large ones, so chance makes more of them.
    constexpr double main_deviations = 4.5, minor_deviations = 7.5;

    // A plateau from the start looks like a warm-up, and before a fall that goes on and on, like a slow creep.
    if (share >= 0.5 && trend_[0].level <= first_.level + height_ / 4 + trend_.scatter(bend_.corner)) {
      return shows(3.3, slows || relative_height() >= 0.75 ? 1.3 : 3.5, is_main ? main_deviations : minor_deviations);
    }
    // A bump on a slope differs from the end of a learning rate's schedule in that the curve slows down again, and
    // from one lucky row in that it takes several.
    const bool is_bump = is_first_ && slows && share >= 0.2 && last_.row >= corner_.row + 2;
    if (is_bump && shows(1.3, 1.5, 6.5)) return true;
    if (is_main && is_long) return shows(2.5, 0.7, main_deviations);
    // A stage looks like a waver in one fall, so the shorter its plateau, the flatter it has to be.
    return (is_long || amounts_to(0.2)) && shows(std::max(4.0, 0.8 / share), 2, minor_deviations);
  }

  const Trend& trend_;
  Bend bend_;
  const Knot &first_, &corner_, &last_;
  bool is_first_;
  double height_;
  double wait_;  ///< the steps of the plateau
  double total_;
};

/// Adds the drops between two knots. A bend is cut at its deepest rest, and is several drops if its parts are.
void add_drops(const Trend& trend, size_t first, size_t last, std::vector<Bend>& drops) {
  for (const Bend& bend : gaps(trend, first, last, Side::below)) {
    const size_t known = drops.size();
    if (const std::vector<Bend> rests = gaps(trend, bend.first, bend.last, Side::above); !rests.empty()) {
      const size_t knee = std::ranges::max(rests, {}, [&](const Bend& rest) { return depth(trend, rest); }).corner;
      add_drops(trend, bend.first, knee, drops);
      add_drops(trend, knee, bend.last, drops);
    }
    if (drops.size() >= known + 2) continue;
    const double earlier = known == 0 ? 0 : trend[drops[0].corner].level - trend.back().level;
    if (Candidate(trend, bend, earlier).is_drop()) {
      drops.resize(known);
      drops.push_back(bend);
    } else if (drops.size() > known && !slows_down(trend, drops.back())) {
      drops.pop_back();  // the beginning of any fall looks sudden when it is cut from the rest
    }
  }
}

}  // namespace

std::vector<Bend> sudden_bends(const Trend& trend) {
  std::vector<Bend> drops;
  add_drops(trend, 0, trend.size() - 1, drops);
  return drops;
}

}  // namespace abrupt
