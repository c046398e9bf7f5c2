#pragma once

#include <optional>
#include <vector>

#include "abrupt/core/json.hpp"
#include "curves/logs/overview.hpp"

namespace abrupt {

/// What `page_data` gives for run folders, for the runs of anyone's logs. They have no config, record or floors.
Json log_data(const std::vector<logs::Overview>& overviews, std::optional<Direction> direction);

}  // namespace abrupt
