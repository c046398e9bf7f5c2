#pragma once

#include <optional>
#include <string_view>

#include "abrupt/curves/drops.hpp"

namespace abrupt {

/// The direction in which a metric of this name improves, if a word of the name tells.
std::optional<Direction> direction_by_name(std::string_view metric);

/// Whether the name is that of a fraction of the examples, as an accuracy or a recall is.
bool names_a_fraction(std::string_view metric);

/// Whether the name says that the values are in percent.
bool names_a_percentage(std::string_view metric);

}  // namespace abrupt
