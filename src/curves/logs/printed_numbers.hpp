#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/numerals.hpp"

namespace abrupt::logs {

/// A number in a printed line, and the words that belong to it. Each view points into the line.
struct PrintedNumber {
  std::string_view label{};      ///< the words just before the number, such as `lm loss`
  std::string_view own_split{};  ///< the word of the label that names a split
  std::string_view split{};      ///< the last such word that stood before the label, as in `Test set: loss 2.3`
  std::string_view text{};       ///< the number as it was written
  std::string_view unit{};       ///< the letters that are joined to its end
  std::string_view after{};      ///< the rest of the line
  double value = no_value;
  double total = 0;             ///< the 600 of `100/600`, or 0
  char bracket = 0;             ///< the `[` or `(` that is open
  bool is_whole = false;        ///< written without decimals
  bool is_ambiguous = false;    ///< it has a comma that may be a decimal one, as in `1,700`
  bool follows_number = false;  ///< with no word between the two
  bool follows_label = false;   ///< its label is the last of a list, as in `acc, loss: 0.5, 2.3`
};

/// Takes a number off the front of `text`, which stays as it was if it begins with none. A comma between groups of
/// three digits divides thousands, unless `decimal` is the comma.
std::optional<PrintedNumber> take_number(std::string_view& text, Decimal decimal);

/// Finds the numbers of a line, apart from dates and times of day. Returns the last word that names a split outside of
/// any label.
std::string_view find_numbers(std::string_view line, Decimal decimal, std::vector<PrintedNumber>& numbers);

/// The line without a terminal's escape codes, and with plain spaces. The result may point into `buffer`.
std::string_view without_escapes(std::string_view line, std::string& buffer);

}  // namespace abrupt::logs
