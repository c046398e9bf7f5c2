#pragma once

#include "abrupt/experiment/experiment.hpp"

namespace abrupt {

/// A config with its overrides applied, ready to be read. Where they change a `type`, the keys that the config had
/// beside it are dropped if the new type lacks them.
Fields with_overrides(Json config, const Overrides& overrides);

}  // namespace abrupt
