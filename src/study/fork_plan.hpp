#pragma once

#include "run/history.hpp"

namespace abrupt {

struct ForkPlan {
  /// The parent's, with the overrides in each segment from the fork's step on. The last is the fork's config.
  History history;
  c10::Device device;
};

/// Checks a fork, and writes nothing. It reads no tensor, so it does not find a damaged checkpoint.
ForkPlan plan_fork(const Run& parent, int64_t step, const Overrides& overrides, const Warn& warn = {});

/// The config that the fork would have. It is checked as by `plan_fork`, but for its device and its memory.
Experiment forked_experiment(const Run& parent, int64_t step, const Overrides& overrides);

/// Refuses a run that is not that fork: by what was trained and not by the parent's path, which may have changed.
void require_same_fork(const Run& run, int64_t step, const History& planned);

}  // namespace abrupt
