#pragma once

#include <optional>
#include <string>

#include "abrupt/run/run.hpp"

namespace abrupt {

/// What an analysis or a callback is prepared for.
struct Subject {
  Run run;
  std::string split;
  Model final_model;
  Overrides overrides{};
  std::optional<Run> other{};  ///< a run to compare with

  /// The run's experiment, with the overrides.
  Experiment experiment() const;

  /// The split's first `size` examples; by default those on which its metrics are taken.
  Batch data(std::optional<int64_t> size = {}) const;
};

}  // namespace abrupt
