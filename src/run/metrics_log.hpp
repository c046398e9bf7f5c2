#pragma once

#include <filesystem>
#include <optional>

#include "abrupt/core/json.hpp"
#include "io/files.hpp"
#include "io/tensorboard.hpp"

namespace abrupt {

/// A run's rows of metrics, without a last one that was cut short.
Table read_metrics(const std::filesystem::path& run);

/// The same, but passes over each line that is damaged, with a warning.
Table salvage_metrics(const std::filesystem::path& run, const Warn& warn = {});

/// What a checkpoint knows of the rows that were written before it.
struct RowsDigest {
  int64_t end_step = 0;
  uint32_t checksum = 0;  ///< of the rows of all steps before `end_step`
  /// That of one more row, at `end_step`, which only marks that the run stopped there. Resuming removes that row.
  std::optional<uint32_t> stop_row{};

  /// Whether `rows` begin with those rows. A run that has `finished` at the checkpoint must have its stop row too.
  bool matches(const Table& rows, bool finished = false) const;
};

/// Writes a run's rows of metrics, as JSON Lines and as TensorBoard events.
class MetricsLog {
 public:
  /// Removes the rows of `first_step` and later, which a run that resumes will write again.
  MetricsLog(const std::filesystem::path& run, int64_t first_step);

  void append(const Json& row);
  void sync();

  /// Null if there is none.
  const Json& last_row() const { return last_row_; }

  /// For the checkpoint of `step`, once that step's row is written, if it has one.
  RowsDigest digest(int64_t step, bool row_is_due) const;

 private:
  void remember(const Json& row);
  /// Returns the file's path.
  std::filesystem::path rewind(const std::filesystem::path& run, int64_t first_step);

  Json last_row_;
  uint32_t checksum_ = 0, checksum_before_last_ = 0;
  OutputFile rows_;
  EventFile events_;
};

}  // namespace abrupt
