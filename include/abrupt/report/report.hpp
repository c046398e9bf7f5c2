#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "abrupt/curves/logs.hpp"
#include "abrupt/run/run.hpp"
#include "abrupt/study/study.hpp"

namespace abrupt {

/// Writes one HTML file that opens offline: the runs' curves, overlaid, with their floors, drops and configs. The
/// report of a single run also has a figure for each of its analyses. A run may still be training.
void write_report(const std::vector<Run>& runs, const std::filesystem::path& file);

/// Writes `report.html` in the run's folder, and returns its path.
std::filesystem::path write_report(const Run& run);

/// The same for studies: the statistics of each cell, its curves, its survival curve, and its drop against the swept
/// values. The cells of several studies stand side by side.
void write_study_report(const std::vector<Study>& studies, const std::filesystem::path& file);

/// Writes `report.html` in the study's folder, and returns its path.
std::filesystem::path write_study_report(const Study& study);

/// Writes the report of anyone's logs: the metric of each run with its drops, and the other metrics below it. If it is
/// not clear which one is the loss, the first leads, with a warning.
void write_log_report(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& file,
                      const LogOptions& options = {}, std::optional<Direction> direction = std::nullopt,
                      const Warn& warn = {});

}  // namespace abrupt
