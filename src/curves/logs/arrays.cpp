#include "curves/logs/arrays.hpp"

#include <algorithm>
#include <map>

namespace abrupt::logs {
namespace {

/// Returns false if the line has anything but numbers.
bool split_numbers(std::string_view line, std::vector<double>& numbers) {
  numbers.clear();
  for (line = trimmed(line); !line.empty();) {
    const std::string_view word = line.substr(0, line.find_first_of(" \t,"));
    const std::optional<double> number = parse_number(word);
    if (!number) return false;
    numbers.push_back(*number);
    line = trimmed(line.substr(word.size()));
    if (line.starts_with(',')) line = trimmed(line.substr(1));
  }
  return true;
}

}  // namespace

void visit_columns(std::span<const Column> columns, const VisitRow& visit) {
  std::map<size_t, std::vector<const Column*>> by_length;
  for (const Column& column : columns) by_length[column.values.size()].push_back(&column);
  Row row;
  for (const auto& [length, group] : by_length) {
    for (size_t index = 0; index < length; ++index) {
      row.entries.clear();
      for (const Column* column : group) row.entries.push_back({column->name, column->values[index]});
      visit(row);
    }
  }
}

bool name_numbers(std::span<const double> numbers, std::string_view curve, Row& row) {
  constexpr double least_seconds = 1e9, least_milliseconds = 1e12;  // since 1970, so both are in 2001
  if (numbers.size() == 1) {
    row.entries.assign({{curve, numbers[0]}});
  } else if (numbers.size() == 2) {
    row.entries.assign({{"step", numbers[0]}, {curve, numbers[1]}});
  } else if (numbers.size() == 3 && numbers[0] >= least_milliseconds) {
    row.entries.assign({{"step", numbers[2]}, {curve, numbers[1]}});
  } else if (numbers.size() == 3 && numbers[0] >= least_seconds) {
    row.entries.assign({{"step", numbers[1]}, {curve, numbers[2]}});
  } else {
    return false;
  }
  return true;
}

bool has_only_numbers(std::string_view text) {
  std::vector<double> numbers;
  bool has_number = false, has_comma = false, has_dividing_comma = false;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (!split_numbers(line, numbers) && !(text.empty() && has_number)) return false;  // the last line may be cut
    has_number |= !numbers.empty();
    if (line.find(',') == std::string_view::npos) continue;
    has_comma = true;
    has_dividing_comma |= line.find('.') != std::string_view::npos && !readings_of(line).with(Decimal::automatic);
  }
  // `100,25` and `1,234.5` may each be one number.
  return has_number && has_comma == has_dividing_comma;
}

void read_number_rows(Lines& lines, std::string_view curve, const VisitRow& visit) {
  std::vector<double> numbers;
  size_t width = 0;
  Row row;
  while (const auto line = lines.next()) {
    const bool are_numbers = split_numbers(*line, numbers);
    if (are_numbers && numbers.empty()) continue;
    if (width == 0) width = numbers.size();
    if (!are_numbers || numbers.size() != width) {
      if (lines.is_torn()) return;
      throw lines.error("the line is not ", width, " numbers, as the first one is");
    }
    if (!name_numbers(numbers, curve, row)) {
      throw lines.error("\"", line->substr(0, 200), "\" has ", width, " numbers without names; name them with ",
                        R"(--pattern, such as '^\s*(?P<step>\d+)[\s,]+(?P<loss>[^\s,]+)')");
    }
    row.line = lines.number();
    visit(row);
  }
}

}  // namespace abrupt::logs
