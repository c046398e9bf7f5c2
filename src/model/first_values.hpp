#pragma once

#include "abrupt/model/parameter.hpp"

namespace abrupt {

/// Fills a parameter with normal numbers from the stream of its name, one example a row.
void fill_normal(const Parameter& parameter, uint64_t seed, double deviation);

}  // namespace abrupt
