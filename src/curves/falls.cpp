#include "curves/falls.hpp"

#include <algorithm>
#include <numeric>

#include "curves/bends.hpp"
#include "curves/criteria.hpp"

namespace abrupt {
namespace {

// The marks of a drop, as fractions of its height.
constexpr double plateau_band = 0.2;  // the plateau lies this near to its level
constexpr double start_mark = 0.05;
constexpr double end_mark = 0.95;
constexpr double negligible_tail = 0.04;  // the fall ends when as many steps again would add less

/// Adds the bends between two knots that are drops. A bend is cut at its deepest rest, and is several drops if its
/// parts are.
void add_sudden_bends(const Trend& trend, size_t first, size_t last, std::vector<Bend>& drops) {
  for (const Bend& bend : bends_between(trend, first, last)) {
    const size_t known = drops.size();
    if (const std::vector<Bend> rests = rests_within(trend, bend); !rests.empty()) {
      const size_t cut = std::ranges::max(rests, {}, [&](const Bend& rest) { return depth(trend, rest); }).corner;
      add_sudden_bends(trend, bend.first, cut, drops);
      add_sudden_bends(trend, cut, bend.last, drops);
    }
    if (drops.size() >= known + 2) continue;
    const double since_first_drop = known == 0 ? 0 : trend[drops[0].corner].level - trend.back().level;
    if (is_drop(trend, bend, since_first_drop)) {
      drops.resize(known);
      drops.push_back(bend);
    } else if (drops.size() > known && !slows_down(trend, drops.back())) {
      drops.pop_back();  // the beginning of any fall looks sudden when it is cut from the rest
    }
  }
}

/// Extends a bend by its plateau, and by the tail that falls faster than the plateau did. The result stays between the
/// knots `first`, where the previous drop ends, and `last`, on the plateau of the next.
Fall follow(const Trend& trend, const Bend& bend, size_t first, size_t last) {
  const Knot& corner = trend[bend.corner];
  const double half_plateau = (corner.time - trend[bend.first].time) / 2;
  const double middle = trend.level_at(corner.time - half_plateau);
  const double plateau_speed = std::min(trend[bend.first].level - middle, middle - corner.level) / half_plateau;
  Fall fall{.corner = bend.corner, .knee = bend.last};
  for (size_t index = bend.last; index <= last; ++index) {
    const Knot& end = trend[index];
    const double horizon = std::max(end.time - corner.time, end.time / 8);  // several knots, even after a step
    const double later = std::max(trend.level_at(end.time + horizon), trend[last].level);
    fall.after = std::min(end.level, later + plateau_speed * horizon);
    if (end.level - fall.after <= negligible_tail * (corner.level - end.level)) break;
  }
  const double plateau_top = corner.level + plateau_band * (corner.level - fall.after);
  fall.plateau = std::clamp(trend.knot_under(plateau_top), first, bend.corner);
  fall.before = trend.level_at(std::lerp(trend[fall.plateau].time, corner.time, 0.75));  // late, but off the corner
  return fall;
}

}  // namespace

std::vector<Fall> falls_of(const Trend& trend) {
  std::vector<Bend> bends;
  add_sudden_bends(trend, 0, trend.size() - 1, bends);
  std::vector<Fall> falls;
  falls.reserve(bends.size());
  for (size_t index = 0; index < bends.size(); ++index) {
    const size_t first = falls.empty() ? 0 : trend.knot_under(falls.back().level(end_mark));
    const size_t last =
        index + 1 < bends.size() ? std::midpoint(bends[index + 1].first, bends[index + 1].corner) : trend.size() - 1;
    falls.push_back(follow(trend, bends[index], first, last));
  }
  return falls;
}

Drop to_drop(const Curve& curve, const Trend& trend, const Fall& fall) {
  const size_t half = trend.row_under(fall.level(0.5));
  const double over = trend.median_at(half - 1) - fall.level(0.5), under = fall.level(0.5) - trend.median_at(half);
  const double between = over > 0 && under >= 0 ? over / (over + under) : 0.5;
  const auto gap = static_cast<double>(curve.steps[half] - curve.steps[half - 1]);
  // A sloping plateau may pass the start's mark before its corner.
  const double leaving = std::min(fall.level(start_mark), trend[fall.corner].level - fall.height() / 100);
  const size_t start = std::min(trend.row_under(leaving), half) - 1;
  size_t plateau = fall.plateau;  // a held-out loss may have to rise to the plateau
  while (plateau < fall.corner && trend[plateau].median < fall.level(plateau_band)) ++plateau;
  return {.metric = curve.metric,
          .plateau_start = curve.steps[std::min(trend[plateau].row, start)],
          .start = curve.steps[start],
          .step = curve.steps[half - 1] + std::llround(between * gap),
          .end = curve.steps[std::max(half, trend.row_under(fall.level(end_mark)))],
          .before = trend.oriented(fall.before),
          .after = trend.oriented(fall.after)};
}

}  // namespace abrupt
