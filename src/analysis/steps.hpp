#pragma once

#include <set>

#include "abrupt/run/run.hpp"

namespace abrupt::analysis {

/// The checkpoints to analyse.
struct Steps {
  std::set<int64_t> for_any;    ///< by default one on the plateau, one after the drop, and the last
  std::set<int64_t> for_cheap;  ///< by default also some through the drop, and through the rest of training
};

/// If some are `asked` for, both sets are those. Refuses a step without a checkpoint.
Steps choose_steps(const Run& run, const std::vector<int64_t>& asked, int64_t final_step, const Warn& warn);

}  // namespace abrupt::analysis
