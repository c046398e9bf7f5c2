#pragma once

#include <string>
#include <vector>

#include "abrupt/curves/drops.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// A curve in at most 14 lines of text, each ended by a line feed, with the floors and drops that are of its metric.
/// Empty for a curve of fewer than two points.
std::string text_plot(const Curve& curve, const std::vector<Floor>& floors, const std::vector<Drop>& drops);

}  // namespace abrupt
