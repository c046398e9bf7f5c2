#include "curves/logs/printed_tables.hpp"

#include <algorithm>
#include <utility>

#include "curves/logs/counters.hpp"
#include "curves/logs/keys.hpp"
#include "io/lines.hpp"

namespace abrupt::logs {
namespace {

bool begins_with_number(std::string_view cell) {
  return take_number(cell, Decimal::automatic).has_value() || is_word(cell, "nan");
}

}  // namespace

void PrintedTables::split_into_cells(std::string_view line, bool at_each_space) {
  cells_.clear();
  for (size_t first = 0, place = 0; place <= line.size(); ++place) {
    const std::string_view rest = line.substr(place);
    const bool divides =
        rest.empty() || rest[0] == '|' || rest[0] == '\t' || rest.starts_with(at_each_space ? " " : "  ");
    if (!divides) continue;
    if (const std::string_view cell = trimmed(line.substr(first, place - first)); !cell.empty()) cells_.push_back(cell);
    first = place + 1;
  }
}

bool PrintedTables::add_to_box(std::string_view line) {
  if (!line.starts_with('|') || !line.ends_with('|') || std::ranges::count(line, '|') != 3) return false;
  split_into_cells(line, false);
  if (cells_.empty() || cells_.size() > 2 || begins_with_number(cells_[0]) || box_.size() > Lines::longest)
    return false;
  if (cells_.size() == 2) (((box_ += cells_[0]) += ' ') += cells_[1]) += ", ";
  return true;
}

bool PrintedTables::take_as_header(std::string_view line) {
  const auto divides = [](char mark) { return mark == '|' || mark == ' ' || mark == '\t'; };
  const auto is_of_row = [](char mark) { return mark == ':' || mark == '=' || mark == ',' || mark == '['; };
  if (std::ranges::any_of(line, is_of_row)) return false;
  const auto first = std::ranges::find_if_not(line, divides), end = std::find_if(first, line.end(), divides);
  const std::string_view rest(std::find_if_not(end, line.end(), divides), line.end());
  if (rest.empty() || counter_named({first, end}) == Counts::nothing || begins_with_number(rest)) return false;
  split_into_cells(line, false);
  if (cells_.size() < 2) split_into_cells(line, true);
  if (std::ranges::any_of(cells_, begins_with_number)) return false;
  header_.assign(cells_.begin(), cells_.end());
  return true;
}

bool PrintedTables::label_cells(std::string_view line) {
  if (header_.empty()) return false;
  split_into_cells(line, true);
  if (cells_.size() < header_.size()) return false;
  const auto end = cells_.begin() + std::ssize(header_);
  // With a cell too many, a label might go to its neighbour's number. A progress bar may follow the row.
  const bool ends_there = end == cells_.end() || end[-1].ends_with(':');
  if (!ends_there || !std::all_of(cells_.begin(), end, begins_with_number)) return false;
  text_.clear();
  for (size_t column = 0; column < header_.size(); ++column)
    (((text_ += header_[column]) += ' ') += cells_[column]) += ", ";
  return true;
}

std::string_view PrintedTables::labelled(std::string_view line) {
  line = trimmed(line);
  if (take_as_header(line)) return {};
  if (add_to_box(line)) return {};
  if (!box_.empty()) return (text_ = std::exchange(box_, {})) += line;
  return label_cells(line) ? std::string_view(text_) : line;
}

}  // namespace abrupt::logs
