#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "abrupt/core/json.hpp"
#include "abrupt/curves/drops.hpp"
#include "abrupt/run/run.hpp"
#include "commands.hpp"

namespace abrupt::command {

/// Prints a warning to standard error, once.
void warn(const std::string& message);

/// The run that a flag names, if it was given.
std::optional<Run> optional_run(const std::string& folder, const Context& context);

/// A value for reading: a string as it is, a real number to four digits.
std::string brief(const Json& value);

/// Prints an object to standard output: as JSON, or a line a key.
void print_result(const Json& result, const Context& context);

/// Prints sentences to standard output as a list under a heading, if there are any.
void print_findings(const std::vector<std::string>& sentences);

/// A drop as a sentence.
std::string describe(const Drop& drop);

/// Progress on standard error, with the time left: a bar on a terminal, else a plain line every few seconds.
class ProgressBar {
 public:
  ProgressBar() = default;
  ~ProgressBar() { close(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// `under_way` is the work done on items that have not ended, in items. It counts towards the time left.
  void show(int64_t done, int64_t total, const std::string& note, double under_way = 0);
  /// Ends the bar's line, so that something else can be printed.
  void close();

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<int64_t> first_;
  Clock::time_point started_, shown_;
  bool line_is_open_ = false;
};

}  // namespace abrupt::command
