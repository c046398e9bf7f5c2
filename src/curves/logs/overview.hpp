#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "abrupt/curves/logs.hpp"

namespace abrupt::logs {

/// A run as a report shows it.
struct Overview {
  struct Other {
    Curve curve;    ///< thinned, if it is long
    size_t points;  ///< before that
  };

  LoggedRun run;
  std::vector<Other> others;
  std::optional<Divergence> not_finite{};  ///< if the metric turns to NaN or infinity for good. `after` is NaN
};

/// As `read_logs`, with what a curve of finite values cannot hold. `others` stay empty.
std::vector<Overview> read_metric(const std::vector<std::filesystem::path>& paths, const LogOptions& options,
                                  const Warn& warn);

/// As `read_logs`, with the other metrics too. Where it is not clear which is the loss, takes the first and warns.
std::vector<Overview> read_overviews(const std::vector<std::filesystem::path>& paths, const LogOptions& options,
                                     const Warn& warn);

}  // namespace abrupt::logs
