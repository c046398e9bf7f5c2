#pragma once

#include <filesystem>
#include <vector>

#include "abrupt/run/run.hpp"

namespace abrupt {

/// Writes one HTML file that opens offline: the runs' curves, overlaid, with their floors, drops and configs. The
/// report of a single run also has a figure for each of its analyses. A run may still be training.
void write_report(const std::vector<Run>& runs, const std::filesystem::path& file);

/// Writes `report.html` in the run's folder, and returns its path.
std::filesystem::path write_report(const Run& run);

}  // namespace abrupt
