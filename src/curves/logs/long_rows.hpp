#pragma once

#include <map>
#include <string>
#include <vector>

#include "curves/logs/rows.hpp"

namespace abrupt::logs {

/// Reads the rows of a long table, in which a cell says what the row's numbers are. `key=loss, value=2.3` becomes
/// `loss=2.3`, and `split=val, loss=2.3` becomes `val loss=2.3`.
class LongRows {
 public:
  explicit LongRows(const LogOptions& options) : options_(options) {}

  /// The row with such names, which is valid until the next call and as long as `row` is.
  const Row& named(const Row& row);

 private:
  bool is_metric(std::string_view key);

  const LogOptions& options_;
  std::map<std::string, bool, std::less<>> are_metrics_;
  Row row_;
  std::vector<std::string> names_;
};

}  // namespace abrupt::logs
