#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "abrupt/run/run.hpp"

namespace abrupt {

struct ForecastOptions {
  std::optional<int64_t> step{};  ///< how much of the run's past to use: by default up to its last checkpoint
  /// A study to learn from. Its runs of the same config count, but for this run's own seed.
  std::optional<std::filesystem::path> study{};
  bool looks_ahead = true;  ///< whether to train on in memory, for at most the cost of a tenth of the steps so far
  std::vector<std::string> metrics{};  ///< the columns of the rows that it may use; empty: all
};

struct Forecast {
  int64_t step = 0;  ///< of the main drop: as likely too early as too late
  int64_t low = 0;   ///< of an 80% interval
  int64_t high = 0;
  int64_t made_at = 0;
  int64_t looked_ahead_to = 0;
  int64_t runs = 0;      ///< how many it learned from
  std::string method{};  ///< `regression`, `seen` if the drop has happened by then, or without a study `prior`
  std::optional<int64_t> median_of_others{};  ///< a baseline: of the runs that had not dropped by `made_at`
  std::vector<std::string> signals{};         ///< the features that it weighed most, first the most
};

/// When a run will drop. It reads nothing that the run did after the step, and writes nothing.
Forecast forecast(const Run& run, const ForecastOptions& options = {}, const Warn& warn = {});

Json to_json(const Forecast& forecast);

}  // namespace abrupt
