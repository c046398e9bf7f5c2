#pragma once

#include <filesystem>

#include "abrupt/core/json.hpp"
#include "io/files.hpp"

namespace abrupt {

/// A new TensorBoard event file in a folder. It hides what earlier files there hold for `first_step` and later.
class EventFile {
 public:
  EventFile(const std::filesystem::path& folder, int64_t first_step);

  /// Writes each number of a row as a scalar at the row's `step`.
  void write(const Json& row);
  void sync() { file_.sync(); }

 private:
  void write_event(int64_t step, const std::string& content);

  OutputFile file_;
};

}  // namespace abrupt
