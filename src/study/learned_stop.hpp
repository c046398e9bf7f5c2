#pragma once

#include <filesystem>

#include "abrupt/core/monitor.hpp"
#include "abrupt/run/run.hpp"

namespace abrupt {

/// Follows one run of a sweep, and stops it once its watched curve has stayed past the study's level for some rows.
class LearnedStop {
 public:
  LearnedStop(std::filesystem::path study, std::string run) : study_(std::move(study)), run_(std::move(run)) {}

  /// Wraps `inner` in a monitor that also stops the run once it has learned. `inner` and `*this` must outlive it.
  Monitor around(const Monitor& inner);

  /// Marks the run in the study's folder if it was stopped for having learned, and returns true in that case.
  bool record(RunStatus status) const;

 private:
  void look(const Json& row);
  bool has_learned() const;

  std::filesystem::path study_;
  std::string run_;
  double level_ = 0;
  std::optional<Watch> watch_;  // read once the run has a folder
  Curve curve_;                 // of the rows seen so far
};

}  // namespace abrupt
