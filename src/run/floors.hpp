#pragma once

#include "abrupt/run/run.hpp"

namespace abrupt {

/// The task's own floors, and those that the analysis `floors` has measured on the held-out data. Each has a `name`, a
/// `metric` and a `value`, and a measured one its `standard_error`.
Json floors_of(const Run& run);

}  // namespace abrupt
