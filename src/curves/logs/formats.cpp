#include "curves/logs/formats.hpp"

#include <algorithm>
#include <cmath>

#include "curves/logs/arrays.hpp"
#include "io/tensorboard.hpp"

namespace abrupt::logs {
namespace {

/// Whether the line is a number, or has a cell between delimiters that is only a number.
bool has_numeric_cell(std::string_view line) {
  if (line.starts_with('|')) return false;  // a table that was printed in a frame
  for (size_t end = 0; end != std::string_view::npos; line.remove_prefix(end + 1)) {
    end = line.find_first_of(",;\t|");
    std::string_view cell = trimmed(line.substr(0, end));
    while (cell.starts_with('"')) cell.remove_prefix(1);
    while (cell.ends_with('"')) cell.remove_suffix(1);
    const Readings readings = readings_of(cell);
    if (std::isfinite(readings.with(Decimal::automatic).value_or(no_value))) return true;
  }
  return false;
}

size_t count_delimiters(std::string_view line) {
  return std::ranges::count_if(line,
                               [](char mark) { return mark == ',' || mark == ';' || mark == '\t' || mark == '|'; });
}

bool is_table(std::string_view text, const LogOptions& options) {
  const size_t printed = count_printed_rows(text, options);
  constexpr size_t widest_printed = 1000;  // cells. So wide a header may leave no room for a row in the text
  if (printed == 0 && count_delimiters(text.substr(0, text.find('\n'))) > widest_printed) return true;
  size_t lines = 0, rows = 0;
  bool has_header = false;
  for (std::string_view above; !text.empty();) {
    const std::string_view line = take_line(text);
    if (line.find_first_not_of(" \t,;|\"") == std::string_view::npos) continue;
    ++lines;
    if (has_numeric_cell(line) && rows++ == 0) {
      const bool is_as_wide = count_delimiters(above) == count_delimiters(line);
      const bool is_printed = above.find_first_of(":=") != std::string_view::npos;
      if (is_printed && !is_as_wide) return false;
      if (above.empty() && line.find_first_of(":=") != std::string_view::npos) return false;  // which is no header
      has_header = is_as_wide && !is_printed && count_delimiters(line) > 0;
    }
    above = line;
  }
  // A table may have titles, and notes that read as printed rows. A printed row may begin with a cell, as `7 | loss 2`.
  return rows > 0 && 8 * rows >= lines && 2 * printed < rows + (has_header ? rows + 2 : 0);
}

}  // namespace

Format format_of(const std::filesystem::path& path, std::string_view beginning, const LogOptions& options) {
  const std::filesystem::path extension = path.extension();
  if (begins_event_file(beginning) || path.filename().string().starts_with("events.out.tfevents."))
    return Format::events;
  if (begins_numpy_file(beginning)) return Format::numpy;
  if (beginning.substr(0, 256).find('\0') != std::string_view::npos) return Format::table;  // whose reader refuses it
  if (!options.pattern.empty()) return Format::pattern;
  beginning = beginning.substr(0, 1 << 16);
  if (begins_json(beginning)) return Format::json;
  if (has_only_numbers(beginning)) return Format::numbers;
  if (extension == ".csv" || extension == ".tsv" || is_table(beginning, options)) return Format::table;
  const bool is_named_json = extension == ".json" || extension == ".jsonl";
  return is_named_json && count_printed_rows(beginning, options) == 0 ? Format::json : Format::printed;
}

}  // namespace abrupt::logs
