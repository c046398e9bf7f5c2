#pragma once

#include <optional>
#include <span>
#include <vector>

#include "abrupt/curves/drops.hpp"
#include "abrupt/study/study.hpp"

namespace abrupt {

/// Half-way between the median `before` and the median `after`. Empty without a drop.
std::optional<double> level_between(const std::vector<Drop>& main_drops);

/// The first step from which the curve stays past the level, if it ends there.
std::optional<int64_t> learned_step(const Curve& curve, double level, Direction direction);

/// Adds to the rows and summaries when the runs learned. The studies share one level, which is the first that a sweep
/// set or else that of all their main drops, and each cell is tested against the first of all.
void add_learning(std::span<Study> studies);

}  // namespace abrupt
