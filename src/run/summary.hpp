#pragma once

#include <optional>

#include "abrupt/run/run.hpp"

namespace abrupt {

NLOHMANN_JSON_SERIALIZE_ENUM(RunStatus, {{RunStatus::running, "running"},
                                         {RunStatus::finished, "finished"},
                                         {RunStatus::interrupted, "interrupted"},
                                         {RunStatus::diverged, "diverged"}})

/// What summary.json holds.
struct Summary {
  RunStatus status = RunStatus::running;
  Json final_row{};  ///< null if there is none
  Json drops = Json::array();
  std::optional<int64_t> diverged_at{};
};

Json to_json(const Summary& summary);

/// From the file, or if that is missing or damaged, from the run's other files.
Summary read_summary(const Run& run);

/// Writes the summary of the rows that the run has now.
void write_summary(const Run& run, RunStatus status, std::optional<int64_t> diverged_at = {});

/// Writes the summary of a run that has ended, if its file is missing or damaged.
void mend_summary(const Run& run);

}  // namespace abrupt
