#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "abrupt/config/figure.hpp"
#include "abrupt/core/json.hpp"

/// The figures that analyses declare, kept beside their tables so that any program's `report` can draw them.
namespace abrupt::analysis {

Json to_json(const Figure& figure);
/// Refuses a figure that no table could be drawn with.
std::vector<Figure> parse_figures(const Json& list);

/// Writes `figures/NAME.json` in `folder`, a run's `analysis/`, or removes it if there are no figures. Refuses a figure
/// that no table could be drawn with, and then changes nothing.
void store_figures(const std::filesystem::path& folder, const std::string& name, const std::vector<Figure>& figures);

/// What `store_figures` was last given. Refuses a damaged file.
std::vector<Figure> stored_figures(const std::filesystem::path& folder, const std::string& name);

}  // namespace abrupt::analysis
