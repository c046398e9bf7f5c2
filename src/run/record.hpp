#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/config/experiment.hpp"

namespace abrupt {

/// A config as it is stored, and the first step whose update it governs.
struct StoredSegment {
  int64_t from_step = 0;
  Json config;
  Json fingerprint{};  ///< of the task's data; null in the first release's runs, and if the config has its own
};

struct Parent {
  std::string run;  ///< its whole path
  int64_t step = 0;
  Overrides overrides;

  /// Whether it was in `folder`, which may be gone, and forked at `at_step` if that is given.
  bool is_at(const std::filesystem::path& folder, std::optional<int64_t> at_step) const;
};

/// What run.json holds.
struct Record {
  Json machine = Json::object();  ///< that of `describe_machine`, and any key that is none of the others
  std::optional<Parent> parent{};
  Json first_weights{};
  std::vector<Floor> floors{};
  std::vector<StoredSegment> segments{};  ///< never empty; under the key `stretches`
  Json memory{};

  std::string device() const { return machine.at("device"); }
  /// The config that governs the update from `step`.
  const Json& config_from(int64_t step) const { return stored_segment_from(step).config; }
  /// The config that led to `step`: a step's row of metrics and its checkpoint belong to it.
  const Json& config_to(int64_t step) const { return config_from(step - 1); }
  const StoredSegment& stored_segment_from(int64_t step) const;
};

/// Refuses one that is damaged.
Record read_record(const std::filesystem::path& run);

void write_record(const std::filesystem::path& run, const Record& record);

/// Puts a trainer's `memory` in the record, where the highest peak so far stays.
void record_memory(const std::filesystem::path& run, Json memory);

/// Parses a config that a run holds. If the registry lacks one of its types, says that it needs the program that has
/// it.
Experiment parse_stored(const Json& config, const Registry& registry);

}  // namespace abrupt
