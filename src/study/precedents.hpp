#pragma once

#include <filesystem>
#include <vector>

#include "abrupt/study/forecast.hpp"

namespace abrupt {

/// A run of a study that has ended.
struct EndedRun {
  Table rows;
  std::optional<int64_t> drop_step;
  int64_t steps;  ///< that its config allows it
};

/// The main drop of the curves that `run` watches, in these rows.
std::optional<Drop> main_drop_in(const Table& rows, const Run& run);

/// The study's ended runs that differ from `run` only in their seeds and in what they record. One that shares its past
/// beyond `step`, as a later fork does, is left out.
std::vector<EndedRun> read_precedents(const std::filesystem::path& study, const Run& run, int64_t step);

/// The fewest that a forecast learns from.
constexpr size_t least_precedents = 5;

/// From `rows`, which may reach beyond `step` by looking ahead. Empty if too few precedents had yet to drop at `step`.
std::optional<Forecast> forecast_from(const Table& rows, int64_t step, const std::vector<EndedRun>& precedents,
                                      const std::vector<std::string>& metrics = {});

}  // namespace abrupt
