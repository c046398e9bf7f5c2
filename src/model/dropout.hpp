#pragma once

#include "abrupt/model/inputs.hpp"

namespace abrupt {

/// Zeroes a share `rate` of an activation's entries, and scales the rest up to keep the mean. Each example draws from
/// its own stream, so the masks do not depend on how a batch is split into passes or among ranks.
at::Tensor drop_out(const at::Tensor& activation, double rate, const TrainingPass& pass, const std::string& point);

}  // namespace abrupt
