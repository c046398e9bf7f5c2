#pragma once

#include <nlohmann/json.hpp>
#include <vector>

namespace abrupt {

/// JSON whose objects keep their keys in order.
using Json = nlohmann::ordered_json;

/// A tidy table: one object a measurement. On disk it is JSON Lines.
using Table = std::vector<Json>;

}  // namespace abrupt
