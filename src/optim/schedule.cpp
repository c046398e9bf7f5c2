#include "abrupt/optim/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace abrupt {

double rate_factor(const Schedule& schedule, int64_t step, int64_t run_steps) {
  if (step < schedule.warmup_steps) return static_cast<double>(step + 1) / static_cast<double>(schedule.warmup_steps);
  if (schedule.decay == Decay::none) return 1;
  const int64_t length = schedule.steps.value_or(run_steps);
  const double decay_steps = schedule.decay_fraction * static_cast<double>(length - schedule.warmup_steps);
  const double left = step < length ? std::min(static_cast<double>(length - step) / decay_steps, 1.0) : 0;
  const double height = schedule.decay == Decay::linear ? left : (1 - std::cos(std::numbers::pi * left)) / 2;
  return std::lerp(schedule.final_factor, 1.0, height);
}

}  // namespace abrupt
