#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "curves/logs/rows.hpp"

/// Logs that are arrays of numbers.
namespace abrupt::logs {

/// A named list, such as the `"loss": [2.3, 2.1]` of a JSON document.
struct Column {
  std::string name;
  std::vector<double> values;
};

/// Columns of one length make up rows.
void visit_columns(std::span<const Column> columns, const VisitRow& visit);

/// Makes `row` of numbers without names: a value; a step and a value; MLflow's milliseconds, value and step; or
/// TensorBoard's seconds, step and value. `curve` names the value. Returns false if the numbers are none of those.
bool name_numbers(std::span<const double> numbers, std::string_view curve, Row& row);

/// Whether each line of the text is only numbers with blanks or commas between, as MLflow and `numpy.savetxt` write
/// them.
bool has_only_numbers(std::string_view text);
void read_number_rows(Lines& lines, std::string_view curve, const VisitRow& visit);

/// Whether a file that begins with these bytes is from `numpy.save` or `numpy.savez`.
bool begins_numpy_file(std::string_view bytes);
void read_numpy_rows(const std::filesystem::path& path, std::string_view curve, const VisitRow& visit);

}  // namespace abrupt::logs
