#pragma once

#include <limits>
#include <optional>
#include <string_view>

namespace abrupt {

/// The value of a cell that holds none.
constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

/// A number as a program writes it. A blank, or a word such as `N/A`, is `no_value`; any other text gives nothing.
std::optional<double> parse_number(std::string_view text);

/// Reads the numbers of one file, which a spreadsheet may have written: `0,25`, `1.234,5`, `1,000`, `25%`.
class Numerals {
 public:
  /// `usual_mark` counts as the decimal one until a number shows which is.
  explicit Numerals(std::optional<char> usual_mark = {}) : usual_mark_(usual_mark) {}

  /// As `parse_number`. Where the mark could be either kind, as in `1,234`, it is the decimal one, unless the numbers
  /// that were read before have had only the other mark for that.
  std::optional<double> read(std::string_view text);

 private:
  bool& has_been_decimal(char mark) { return mark == '.' ? has_decimal_points_ : has_decimal_commas_; }

  std::optional<char> usual_mark_;
  bool has_decimal_points_ = false;
  bool has_decimal_commas_ = false;
};

}  // namespace abrupt
