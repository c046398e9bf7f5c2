#pragma once

#include "abrupt/model/architecture.hpp"

namespace abrupt {

/// What `Model::hook_names` gives.
std::vector<std::string> matching_points(const Architecture& architecture, const std::string& pattern);

/// The points `blocks.L.NAME`, one a block. A model may have none.
std::vector<std::string> points_in_blocks(const Architecture& architecture, const std::string& name);

}  // namespace abrupt
