#pragma once

#include <filesystem>

#include "abrupt/core/json.hpp"
#include "io/files.hpp"
#include "io/tensorboard.hpp"

namespace abrupt {

/// A run's rows of metrics, without a last one that was cut short.
Table read_metrics(const std::filesystem::path& run);

/// Writes a run's rows of metrics, as JSON Lines and as TensorBoard events.
class MetricsLog {
 public:
  /// Takes back the rows of `first_step` and later, which a run that resumes will write again.
  MetricsLog(const std::filesystem::path& run, int64_t first_step);

  void append(const Json& row);
  void sync();

  /// Null if there is none.
  const Json& last_row() const { return last_row_; }

 private:
  Json last_row_;
  OutputFile rows_;
  EventFile events_;
};

}  // namespace abrupt
