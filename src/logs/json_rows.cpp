#include <charconv>
#include <deque>
#include <istream>
#include <string>

#include "io/json_files.hpp"
#include "logs/rows.hpp"

namespace abrupt::logs {
namespace {

Entry entry_of_string(std::string_view key, std::string_view text) {
  const std::optional<double> number = parse_number(text);
  return {key, number.value_or(no_value), text, !number};
}

bool take_mark(std::string_view& text, std::string_view mark) {
  text = trimmed(text);
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(mark.size());
  return true;
}

bool take_plain_string(std::string_view& text, std::string_view& string) {
  if (!take_mark(text, "\"")) return false;
  string = text.substr(0, text.find('"'));
  text.remove_prefix(string.size());
  return string.find('\\') == std::string_view::npos && take_mark(text, "\"");
}

/// Reads a flat object of numbers, nulls and strings without escapes. Nearly all rows are such, and this is many times
/// as fast as the JSON library, which gets every other line.
bool read_flat_object(std::string_view text, std::vector<Entry>& entries) {
  if (!take_mark(text, "{")) return false;
  do {
    Entry entry;
    if (!take_plain_string(text, entry.key) || !take_mark(text, ":")) return false;
    if (trimmed(text).starts_with('"')) {
      if (!take_plain_string(text, entry.text)) return false;
      entry = entry_of_string(entry.key, entry.text);
    } else if (!take_mark(text, "null")) {
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), entry.number);
      if (error != std::errc()) return false;
      entry.text = text.substr(0, end - text.data());
      text.remove_prefix(entry.text.size());
    }
    entries.push_back(entry);
  } while (take_mark(text, ","));
  return text == "}";
}

/// Nested keys are joined with dots. `strings` keeps what the entries point to.
void add_entries(const Json& object, const std::string& prefix, std::deque<std::string>& strings, Row& row) {
  for (const auto& [name, value] : object.items()) {
    const std::string& key = strings.emplace_back(prefix + name);
    if (value.is_object()) {
      add_entries(value, key + ".", strings, row);
    } else if (value.is_string()) {
      row.entries.push_back(entry_of_string(key, value.get_ref<const std::string&>()));
    } else if (value.is_number_float()) {
      row.entries.push_back({key, value.get<double>()});
    } else {
      row.entries.push_back(entry_of_string(key, strings.emplace_back(to_text(value))));
    }
  }
}

void visit_object(const Json& object, const Lines& lines, const VisitRow& visit) {
  if (!object.is_object()) throw lines.error("a row must be an object, not ", object.type_name());
  std::deque<std::string> strings;
  Row row = {.entries = {}, .line = lines.number()};
  add_entries(object, "", strings, row);
  visit(row);
}

void read_json_lines(Lines& lines, const VisitRow& visit) {
  Row row;
  while (const auto line = lines.next()) {
    row.entries.clear();
    row.line = lines.number();
    if (read_flat_object(*line, row.entries)) {
      visit(row);
    } else if (!trimmed(*line).empty()) {
      Json object;
      try {
        object = parse_json(with_nulls_for_non_finite(*line));
      } catch (const InputError& error) {
        if (lines.is_torn() && lines.number() > 1) return;
        throw lines.error(error.what());
      }
      visit_object(object, lines, visit);
    }
  }
}

/// Hands the JSON library one line at a time, so that no document is held whole.
class JsonFeed : public std::streambuf {
 public:
  explicit JsonFeed(Lines& lines) : lines_(lines) {}

 private:
  int_type underflow() override {
    const auto line = lines_.next();
    if (!line) return traits_type::eof();
    text_ = with_nulls_for_non_finite(*line) + '\n';
    setg(text_.data(), text_.data(), text_.data() + text_.size());
    return traits_type::to_int_type(text_.front());
  }

  Lines& lines_;
  std::string text_;
};

void read_json_document(Lines& lines, bool is_list, const VisitRow& visit) {
  constexpr int deepest_value = 64;
  const int depth_of_rows = is_list ? 1 : 2;
  bool in_rows = is_list, has_rows = is_list;
  const auto keeps = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > deepest_value) throw lines.error("nested deeper than the limit of ", deepest_value, " levels");
    if (event == Json::parse_event_t::key && depth == 1) has_rows |= in_rows = value == "log_history";
    if (event != Json::parse_event_t::object_end || depth != depth_of_rows) return in_rows || depth == 0;
    // Trainer's closing row has the means of the whole run, which are no points of its curves.
    if (in_rows && !value.contains("train_runtime")) visit_object(value, lines, visit);
    return false;
  };
  JsonFeed feed(lines);
  std::istream stream(&feed);
  try {
    const Json rest = Json::parse(stream, keeps);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.ID] WHERE - WHAT"
    const size_t dash = message.find(" - ");
    throw lines.error("syntax error: ", message.substr(dash == std::string_view::npos ? 0 : dash + 3, 200));
  }
  if (!has_rows) {
    throw InputError(lines.path(), " has no log_history, and is not JSON Lines either: line 1 is not a whole row");
  }
}

std::string_view from_first_mark(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

}  // namespace

bool begins_json(std::string_view text) {
  text = from_first_mark(text);
  if (text.starts_with('[')) return from_first_mark(text.substr(1)).starts_with('{');
  return text.starts_with('{');
}

void read_json_rows(Lines& lines, const VisitRow& visit) {
  std::string_view text = from_first_mark(lines.ahead());
  const std::string_view first = trimmed(take_line(text));
  if (first.starts_with('[') || first == "{" || first.find("\"log_history\":") != std::string_view::npos) {
    read_json_document(lines, first.starts_with('['), visit);
  } else {
    read_json_lines(lines, visit);
  }
}

}  // namespace abrupt::logs
