#pragma once

#include "curves/bends.hpp"

namespace abrupt {

/// Whether a bend meets every criterion of a drop that docs/drops.md lists. `since_first_drop` is what the curve falls
/// from its first drop on, if that drop comes before the bend, and else 0.
bool is_drop(const Trend& trend, const Bend& bend, double since_first_drop);

/// Whether the curve goes on after the bend at half the speed of its fall or less.
bool slows_down(const Trend& trend, const Bend& bend);

}  // namespace abrupt
