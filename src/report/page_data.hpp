#pragma once

#include <vector>

#include "abrupt/run/run.hpp"

namespace abrupt {

/// A curve of at most a few thousand points that looks like the whole one, on a linear or a logarithmic axis of steps:
/// each piece of it keeps its lowest and its highest point, so no spike is lost.
Curve thin(const Curve& curve);

/// All that the page's script draws, but for the analyses: a list with an object for each different run.
Json page_data(const std::vector<Run>& runs);

}  // namespace abrupt
