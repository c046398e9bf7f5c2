#include <algorithm>
#include <charconv>
#include <string>

#include "logs/keys.hpp"
#include "logs/rows.hpp"

namespace abrupt::logs {
namespace {

std::string without_colors(std::string_view line) {
  std::string plain;
  for (size_t code = 0; (code = line.find('\x1b')) != std::string_view::npos;) {
    plain += line.substr(0, code);
    line.remove_prefix(std::min(line.find('m', code), line.size() - 1) + 1);
  }
  return plain += line;
}

/// Each number that follows a name: `val loss 3.1, time 14ms` and `val loss:3.1 time:14` give the same entries.
/// A name is the words since the last number or punctuation.
void read_named_numbers(std::string_view line, std::vector<Entry>& entries) {
  const auto ends_name = [](char mark) { return std::string_view(",;|()[]").find(mark) != std::string_view::npos; };
  const auto ends_word = [&](char mark) {
    return mark == ' ' || mark == '\t' || mark == ':' || mark == '=' || ends_name(mark);
  };
  entries.clear();
  std::string_view name;
  for (const char *word = line.data(), *const last = word + line.size(); word < last;) {
    const char* const end = std::find_if(word, last, ends_word);
    double number = no_value;
    const char* const unit = std::from_chars(word, end, number).ptr;
    if (unit > word && (unit == end || *word <= '9')) {  // `info` is not infinity with a unit
      if (!name.empty()) entries.push_back({name, number});
      name = {};
    } else if (end > word) {
      name = {name.empty() ? word : name.data(), end};
    }
    if (end == last) break;
    if (ends_name(*end)) name = {};
    word = end + 1;
  }
}

bool is_printed_step(const Entry& entry) {
  const std::string_view word = entry.key.substr(entry.key.find_last_of(" :") + 1);  // a logger may put words before it
  return word == "step" || word == "Step" || word == "iter" || word == "Iter";
}

/// Whether the line is a row: a step and then a loss, or a line of llm.c's file. Its first entry is then `step`.
bool read_printed_row(std::string_view line, std::vector<Entry>& entries) {
  read_named_numbers(line, entries);
  if (!line.starts_with("s:")) {
    entries.erase(entries.begin(), std::ranges::find_if(entries, is_printed_step));
    const auto is_loss = [](const Entry& entry) { return names_loss(entry.key); };
    if (std::ranges::none_of(entries, is_loss)) return false;
  }
  if (entries.size() < 2) return false;
  entries.front().key = "step";
  return true;
}

}  // namespace

bool has_printed_rows(std::string_view text) {
  std::vector<Entry> entries;
  while (!text.empty()) {
    if (read_printed_row(without_colors(take_line(text)), entries)) return true;
  }
  return false;
}

void read_printed_rows(Lines& lines, const VisitRow& visit) {
  Row row = {.entries = {}, .step_key = "step"};
  Entry step = {row.step_key, 0};
  while (const auto printed = lines.next()) {
    const std::string line = without_colors(*printed);
    if (read_printed_row(line, row.entries)) {
      step = row.entries.front();
    } else if (line.starts_with("val loss ")) {  // llm.c prints it without a step
      read_named_numbers(line, row.entries);
      row.entries.push_back(step);
    } else {
      continue;
    }
    row.line = lines.number();
    visit(row);
  }
}

}  // namespace abrupt::logs
