#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "abrupt/curves/logs.hpp"
#include "io/lines.hpp"
#include "io/numerals.hpp"

/// Each format of a log, read as the same rows.
namespace abrupt::logs {

struct Entry {
  std::string_view key;
  double number = no_value;  ///< not finite for a gap, or for text
  std::string_view text{};   ///< as it was written, if the log holds it as text
  bool is_text = false;      ///< neither a number nor a gap
};

/// What was logged at one time.
struct Row {
  std::vector<Entry> entries;
  std::string_view run{};       ///< if the format has a place for it
  std::string_view step_key{};  ///< if the format settles it
  int64_t line = 0;             ///< 0 in a file without lines
  double epoch_length = 0;      ///< the 600 of `step 100/600`, or 0
  double step_above = 0;        ///< the last step that a printed line of any kind gave before this one
  /// Of a printed line, the words before its counters, and which counters it has. A label in lines of two kinds, such
  /// as a batch's loss and an epoch's, stands for two curves. Empty in other formats.
  std::string_view kind{};
};

using VisitRow = std::function<void(const Row&)>;

/// Whether the beginning of a file is JSON, or would be but for a damaged row.
bool begins_json(std::string_view text);
/// JSON Lines, or a document with lists of rows or of numbers. `curve` names numbers that the document does not name.
void read_json_rows(Lines& lines, std::string_view curve, const VisitRow& visit);

/// How many lines of the text have a metric as a training loop prints it.
size_t count_printed_rows(std::string_view text, const LogOptions& options);
/// What a training loop prints, among other lines: `iter 10: loss 3.14, time 13.86ms`.
void read_printed_rows(Lines& lines, const LogOptions& options, const VisitRow& visit);

/// The names of a regular expression's groups.
std::vector<std::string> groups_of(const std::string& pattern);
/// The lines that `options.pattern` matches, with an entry for each named group.
void read_pattern_rows(Lines& lines, const LogOptions& options, const VisitRow& visit);
/// For a refusal: the most usual line with numbers in the text, and a `--pattern` that reads it. Empty if it has none.
std::string suggest_pattern(std::string_view text);

/// A table. W&B's export of a chart has columns for each run, and gives a row for each, unless `metric` is the
/// whole name of one column.
void read_csv_rows(Lines& lines, std::string_view metric, Decimal decimal, const VisitRow& visit);

}  // namespace abrupt::logs
