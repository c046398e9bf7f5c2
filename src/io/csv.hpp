#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/lines.hpp"
#include "io/numerals.hpp"

namespace abrupt {

/// A table with a header and numbers under it, a row at a time, as programs and spreadsheets save it. Commas,
/// semicolons, tabs or bars divide it. Titles above the header, empty rows and repeats of the header are passed over.
/// Cells lose their quotation marks and outer blanks.
class CsvReader {
 public:
  static constexpr size_t most_columns = 100'000;

  /// Reads up to the header, and refuses a file without one.
  explicit CsvReader(Lines& lines);

  const std::vector<std::string>& header() const { return header_; }
  /// Moves to the next row, if there is one. Refuses a row that is wider than the header; a narrower one ends in
  /// blanks.
  bool next();
  const std::string& text(size_t column) const { return cells_[column]; }
  /// `no_value` for a gap, and nothing for text.
  std::optional<double> number(size_t column) { return numerals_.read(cells_[column]); }

 private:
  /// The next line that is not blank, with those that follow while a quotation is open.
  std::optional<std::string_view> next_record();
  /// Whether these are the header and the first row. If so, they and their delimiter are kept.
  bool start_at(std::string_view header, std::string_view row);
  void split(std::string_view record, std::vector<std::string>& cells) const;

  Lines& lines_;
  char delimiter_ = ',';
  Numerals numerals_;
  std::string joined_;
  std::vector<std::string> header_, cells_;
  bool is_before_first_ = true;
};

}  // namespace abrupt
