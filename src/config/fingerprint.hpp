#pragma once

#include <string>

#include "abrupt/config/experiment.hpp"

namespace abrupt {

/// A summary of a sample of each of the task's splits, by which a run notices that the task's code or files have
/// changed. Null for a task whose config has a `fingerprint` of its own, as a text's has.
Json data_fingerprint(const Experiment& experiment);

/// What has changed since `before`, such as "the split train differs in its targets", or "" if nothing has. Rounding is
/// no change, since it varies with the machine, and neither is a new split or group. A null `before` matches anything.
std::string data_change(const Json& before, const Json& now);

}  // namespace abrupt
