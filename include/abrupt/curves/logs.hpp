#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "abrupt/core/csv_options.hpp"
#include "abrupt/core/error.hpp"
#include "abrupt/curves/drops.hpp"

namespace abrupt {

/// What it means when the steps of a log go back.
enum class Restarts {
  automatic,  ///< one of the others, where the rows show which. Otherwise the log is refused
  discard,    ///< training went back to a checkpoint, so what it had logged from that step on is abandoned
  append,     ///< training went on, and only its counter began again
  sort,       ///< nothing: rows come in any order
  split       ///< another run begins
};

struct LogOptions {
  std::string metric = "loss";  ///< a key, column or tag. `loss` also finds a log's only loss under another name
  std::string step_key{};       ///< the name of the step, if it is not a usual one, or `none` to number the rows
  std::string run_key{};        ///< what tells runs apart, if it is not a usual name: `lr,seed`, say, or `none`
  Restarts restarts = Restarts::automatic;
  Decimal decimal = Decimal::automatic;
  std::string pattern{};  ///< a regular expression for printed lines. Its named groups are `step` and the metrics

  bool operator==(const LogOptions&) const = default;
};

struct LoggedRun {
  std::string name;
  Curve curve;
};

/// One metric of each run in anyone's logs: printed text, JSON, CSV, NumPy's arrays, and the files or folders of
/// TensorBoard, Lightning and MLflow. Gives at least one run, and no empty curve.
std::vector<LoggedRun> read_logs(const std::vector<std::filesystem::path>& paths, const LogOptions& options = {},
                                 const Warn& warn = {});

}  // namespace abrupt
