#pragma once

#include <string>
#include <vector>

#include "abrupt/core/json.hpp"

namespace abrupt {

/// How the report draws an analysis's table. `x`, `y`, `series`, `style`, `color` and `menu` name its columns.
///
///     Figure{.title = "Norm of each layer", .x = "step", .y = {"norm"}, .series = "layer"}
///
/// Where `step` is on no axis, a slider chooses the checkpoint. A column `NAME_se` is the standard error of `NAME`.
struct Figure {
  enum class Kind { lines, bars, heat_map, scatter };

  Kind kind = Kind::lines;
  std::string title{};
  std::string caption{};         ///< a sentence on how to read it
  std::string x = "step";        ///< for bars, what names each bar
  std::vector<std::string> y{};  ///< the values; for a heat map, the one column that names its rows
  std::string series{};          ///< each of its values gets lines, bars or points of its own colour
  std::string style{};           ///< splits lines again, by their dashes
  std::string color{};           ///< the number that colours a heat map's cells, or a scatter's points
  std::string menu{};            ///< the reader chooses one of its values at a time
  Json where = Json::object();   ///< only rows with these values, as {{"scope", "layer"}}; a list allows any of its own
  bool log_x = false;
  bool log_y = false;
};

}  // namespace abrupt
