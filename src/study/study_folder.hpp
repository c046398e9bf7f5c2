#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "study/cell.hpp"
#include "study/trial_status.hpp"

/// What a study folder holds beside its runs, and how processes share it.
namespace abrupt::study_folder {

constexpr int format_version = 1;

constexpr const char* record = "study.json";
constexpr const char* runs = "runs.jsonl";
constexpr const char* summary = "summary.json";

/// Refuses a folder that holds anything but a study.
void require_usable(const std::filesystem::path& study);

/// Starts a study, or gives it another grid.
void write_cells(const std::filesystem::path& study, const std::vector<Cell>& cells, std::optional<double> level);
std::vector<Cell> read_cells(const std::filesystem::path& study);
/// The level that the sweep set, if it set one.
std::optional<double> read_level(const std::filesystem::path& study);

/// The file that says why a run crashed, until it is tried again.
std::filesystem::path crash_note(const std::filesystem::path& study, const std::string& run);

/// The file with the forecast for which a run was stopped.
std::filesystem::path censor_note(const std::filesystem::path& study, const std::string& run);

/// The file that marks a run which was stopped because it had learned.
std::filesystem::path learned_note(const std::filesystem::path& study, const std::string& run);

/// The file with the signals that forecasts have measured by replaying a run.
std::filesystem::path signal_cache(const std::filesystem::path& study, const std::string& run);

/// The run's own status, or `waiting`, `crashed`, `censored` or `learned`.
TrialStatus status_of(const std::filesystem::path& study, const std::string& run);

/// Locks on the runs of a study, which hold across machines and die with their process. They are bytes of one file.
class Claims {
 public:
  explicit Claims(std::filesystem::path study);
  ~Claims();
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;

  /// False if another process is at work on the run.
  bool take(const std::string& run);
  void release(const std::string& run);

 private:
  std::filesystem::path study_;
  int descriptor_;
};

/// Waits until no other process is writing the study's own files, and keeps them out while it lives.
class WriteLock {
 public:
  explicit WriteLock(const std::filesystem::path& study);
  ~WriteLock();
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace abrupt::study_folder
