#include "io/csv.hpp"

#include <algorithm>
#include <boost/token_functions.hpp>
#include <cmath>
#include <utility>

namespace abrupt {
namespace {

bool toggles_quotation(std::string_view line) {
  return line.find('"') != std::string_view::npos && std::ranges::count(line, '"') % 2 == 1;
}

/// In a quotation two marks stand for one. The record with a zero byte for the first of them, or empty if it has none.
std::string with_escaped_marks(std::string_view record) {
  std::string escaped;
  bool is_quoted = false;
  for (size_t place = record.find('"'); place != std::string_view::npos; place = record.find('"', place + 1)) {
    if (is_quoted && record.substr(place).starts_with("\"\"")) {
      if (escaped.empty()) escaped = record;
      escaped[place++] = '\0';
    } else {
      is_quoted = !is_quoted;
    }
  }
  return escaped;
}

bool holds_number(const std::string& cell) { return std::isfinite(Numerals().read(cell).value_or(no_value)); }

/// Whether `cells` are a row under a full header, although none is a number. The first column may be an unnamed index.
bool has_only_gaps_for_numbers(const std::vector<std::string>& header, const std::vector<std::string>& cells) {
  const auto is_gap = [](const std::string& cell) { return std::isnan(parse_number(cell).value_or(0)); };
  return header.size() > 1 && header.size() == cells.size() && std::none_of(header.begin() + 1, header.end(), is_gap) &&
         std::any_of(cells.begin() + 1, cells.end(), is_gap);
}

}  // namespace

CsvReader::CsvReader(Lines& lines) : lines_(lines) {
  constexpr int most_titles = 100;
  std::string above;
  for (int titles = 0;; ++titles) {
    const auto record = titles > most_titles ? std::nullopt : next_record();
    if (!record) throw InputError(lines.path(), " is not a table: it has no header with numbers under it");
    if (!above.empty() && start_at(above, *record)) break;
    above = *record;
  }
  if (std::ranges::all_of(header_, holds_number)) {
    throw InputError(lines.path(), " has no header; add a first line that names the columns");
  }
  if (delimiter_ == ',') numerals_ = Numerals('.');
  // The first row may not show which mark is the decimal one.
  std::string_view ahead = lines.ahead().substr(0, lines.ahead().find_last_of("\r\n", 1 << 16));
  for (std::vector<std::string> cells = cells_;; split(take_line(ahead), cells)) {
    for (const std::string& cell : cells) numerals_.read(cell);
    if (ahead.empty()) break;
  }
}

bool CsvReader::start_at(std::string_view header, std::string_view row) {
  for (const char delimiter : {'\t', ';', '|', ','}) {
    delimiter_ = delimiter;
    split(header, header_);
    split(row, cells_);
    const bool divides = delimiter == ',' || (header_.size() > 1 && cells_.size() > 1);
    if (divides && std::ranges::any_of(cells_, holds_number)) return true;
    if (divides && has_only_gaps_for_numbers(header_, cells_)) return true;
  }
  return false;
}

bool CsvReader::next() {
  if (!std::exchange(is_before_first_, false)) {
    do {
      const auto record = next_record();
      if (!record) return false;
      split(*record, cells_);
    } while (cells_ == header_);
  }
  while (cells_.size() > header_.size() && cells_.back().empty()) cells_.pop_back();
  if (cells_.size() > header_.size()) {
    throw lines_.error("the row has ", cells_.size(), " cells, but the header has ", header_.size());
  }
  cells_.resize(header_.size());
  return true;
}

std::optional<std::string_view> CsvReader::next_record() {
  auto line = lines_.next();
  while (line && line->find_first_not_of(" \t,;|\"") == std::string_view::npos) line = lines_.next();
  if (!line || !toggles_quotation(*line)) return line;
  if (lines_.is_torn()) return std::nullopt;
  const int64_t first = lines_.number();
  joined_ = *line;
  while (joined_.size() <= Lines::longest && (line = lines_.next())) {
    (joined_ += ' ') += *line;
    if (toggles_quotation(*line)) return joined_;
  }
  throw InputError(lines_.path(), ", line ", first, ": a quotation mark is never closed");
}

void CsvReader::split(std::string_view record, std::vector<std::string>& cells) const {
  const std::string escaped = with_escaped_marks(record);
  if (!escaped.empty()) record = escaped;
  boost::escaped_list_separator<char> take_cell(std::string(escaped.empty() ? 0 : 1, '\0'), std::string(1, delimiter_),
                                                "\"");
  size_t count = 0;
  std::string cell;
  for (auto next = record.begin(); take_cell(next, record.end(), cell); ++count) {
    if (count == most_columns) throw lines_.error("more than the limit of ", most_columns, " columns");
    if (count == cells.size()) cells.emplace_back();
    cells[count] = trimmed(cell);  // in the room of the row before
  }
  cells.resize(count);
}

}  // namespace abrupt
