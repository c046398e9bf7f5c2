#include "io/numerals.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "io/lines.hpp"

namespace abrupt {
namespace {

/// Whether a whole number is written in groups of three digits.
bool has_thousands(std::string_view digits, char mark) {
  if (digits.starts_with('-')) digits.remove_prefix(1);
  if (digits.size() < 5 || digits.size() % 4 == 0 || digits.front() == '0') return false;
  for (size_t index = 0; index < digits.size(); ++index) {
    const bool is_digit = digits[index] >= '0' && digits[index] <= '9';
    if ((digits.size() - index) % 4 == 0 ? digits[index] != mark : !is_digit) return false;
  }
  return true;
}

std::optional<double> parse_with_mark(std::string_view text, char decimal_mark) {
  const char other_mark = decimal_mark == '.' ? ',' : '.';
  const bool is_grouped = text.find(other_mark) != std::string_view::npos;
  if (!is_grouped && decimal_mark == '.') return parse_number(text);
  const std::string_view whole = text.substr(0, text.find(decimal_mark));
  if (is_grouped && !has_thousands(whole, other_mark)) return std::nullopt;
  std::string plain(whole);
  std::erase(plain, other_mark);
  plain += text.substr(whole.size());
  std::ranges::replace(plain, decimal_mark, '.');
  return parse_number(plain);
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  constexpr std::array<std::string_view, 9> gaps = {"", "-", "NA", "N/A", "n/a", "#N/A", "None", "null", "NULL"};
  text = trimmed(text);
  const char *first = text.data() + (text.starts_with('+') ? 1 : 0), *last = text.data() + text.size();
  double value = no_value;  // which stays if the number is out of range
  const auto [end, error] = std::from_chars(first, last, value);
  if (error != std::errc::invalid_argument && end == last) return value;
  return std::ranges::find(gaps, text) != gaps.end() ? std::optional(no_value) : std::nullopt;
}

std::optional<double> Numerals::read(std::string_view text) {
  if (text.empty()) return no_value;
  for (const std::string_view blank : {"\u00A0", "\u202F"}) {  // which part thousands in French, among others
    if (const size_t place = text.find(blank); place != std::string_view::npos && text.size() < 100) {
      return read(std::string(text).erase(place, blank.size()));
    }
  }
  const bool is_percent = text.ends_with('%');
  text = trimmed(text.substr(0, text.size() - (is_percent ? 1 : 0)));
  const auto last = std::find_if(text.rbegin(), text.rend(), [](char mark) { return mark == '.' || mark == ','; });
  const char mark = last == text.rend() ? '.' : *last, other_mark = mark == '.' ? ',' : '.';
  std::optional<double> value = parse_with_mark(text, mark);
  if (has_thousands(text, mark)) {
    const bool is_grouping =
        !value || ((has_been_decimal(other_mark) || usual_mark_ == other_mark) && !has_been_decimal(mark));
    if (is_grouping) value = parse_with_mark(text, other_mark);
  } else if (value && last != text.rend()) {
    has_been_decimal(mark) = true;
  }
  return value && is_percent ? *value / 100 : value;
}

}  // namespace abrupt
