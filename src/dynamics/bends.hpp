#pragma once

#include <cstddef>
#include <vector>

#include "dynamics/trend.hpp"

namespace abrupt {

/// Knots between which a trend stands above the line through them: it is slow up to the corner, and fast after it.
struct Bend {
  size_t first = 0;
  size_t corner = 0;
  size_t last = 0;
};

/// The bends that are drops, in order. docs/drops.md explains the tests that they pass.
std::vector<Bend> sudden_bends(const Trend& trend);

}  // namespace abrupt
