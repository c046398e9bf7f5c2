#pragma once

#include <cstdint>
#include <optional>

namespace abrupt {

enum class Decay { none, linear, cosine };

/// A factor on every learning rate: a linear warm-up, then 1, then a decay.
struct Schedule {
  int64_t warmup_steps = 0;
  Decay decay = Decay::none;
  double decay_fraction = 1;     ///< the decay takes this last share of the steps after the warm-up
  double final_factor = 0;       ///< where the decay ends, and stays
  std::optional<int64_t> steps;  ///< the schedule's length; the run's if empty
};

/// The factor for the update that leads from `step` to the next, in a run of `run_steps`.
double rate_factor(const Schedule& schedule, int64_t step, int64_t run_steps);

}  // namespace abrupt
