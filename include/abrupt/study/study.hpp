#pragma once

#include <filesystem>

#include "abrupt/core/json.hpp"

namespace abrupt {

/// The runs of a sweep, as they stood when they were read.
struct Study {
  std::filesystem::path folder;
  Table runs{};    ///< runs.jsonl: a row a run, whose `run` is the name of its folder
  Json summary{};  ///< summary.json: the statistics over seeds, for each cell
};

/// Whether a sweep has been started in `folder`.
bool holds_study(const std::filesystem::path& folder);

/// Reads a study from its run folders, which may still be training. It needs none of their checkpoints.
Study read_study(const std::filesystem::path& folder);

/// The folders of the runs that have something to analyse.
std::vector<std::filesystem::path> runs_with_checkpoints(const Study& study);

/// Writes runs.jsonl and summary.json.
void write_tables(const Study& study);

}  // namespace abrupt
