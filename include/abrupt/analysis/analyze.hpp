#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/core/monitor.hpp"
#include "abrupt/run/run.hpp"
#include "abrupt/run/subject.hpp"

namespace abrupt {

struct AnalyzeOptions {
  std::vector<std::string> names{};  ///< empty: all that fit the task, but for the slow ones
  std::vector<int64_t> steps{};      ///< empty: on the plateau, after the drop and the last; more for a cheap analysis
  std::string split = "held_out";
  /// As `evaluate_checkpoint` takes them. If they change the data or the precision, the tables go to a folder of their
  /// own under `analysis/changed`, and the report does not draw them.
  Overrides overrides{};
  std::optional<Run> other{};  ///< for the analyses that compare two runs
};

struct AnalyzeSummary {
  std::vector<int64_t> steps;  ///< those that were finished
  std::map<std::string, std::filesystem::path> tables;
  std::map<std::string, std::string> left_out;  ///< the analyses that do not fit the task, and why
  int64_t computed = 0;                         ///< analyses of one checkpoint
  int64_t reused = 0;
  bool interrupted = false;
  std::vector<std::string> findings{};  ///< sentences that the tables bear out
};

/// Runs analyses, the built-in ones and those of the run's registry, on checkpoints of a run, and adds their rows to
/// `analysis/NAME.jsonl` in its folder. What is there already for the same options and weights is not computed again.
AnalyzeSummary analyze(const Run& run, const AnalyzeOptions& options = {}, const Monitor& monitor = {});

}  // namespace abrupt
