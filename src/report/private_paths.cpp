#include "report/private_paths.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "abrupt/core/error.hpp"
#include "io/json_files.hpp"

namespace abrupt {
namespace {

constexpr size_t not_found = std::string_view::npos;

/// Whether the value of a key such as `task.held_out_path` or `model.from` is a path, or holds one.
bool is_path_key(std::string_view key) {
  constexpr std::array<std::string_view, 12> words = {"path",   "paths", "file",      "files",
                                                      "folder", "dir",   "source",    "parent",
                                                      "run",    "from",  "tokenizer", "interventions"};
  return std::ranges::find(words, key.substr(key.find_last_of("._ ") + 1)) != words.end();
}

bool begins_as_path(std::string_view text) {
  const auto begins = [&](std::string_view start) { return text.starts_with(start) && text.size() > start.size(); };
  return begins("/") || begins("~/") || begins("./") || begins("../");
}

/// A word such as `val/loss` is no path, but `data/book.txt` and `runs/a/b` are.
bool is_path_word(std::string_view word) {
  if (word.find('/') == not_found || word.find_first_of("<>") != not_found) return false;
  const size_t dot = word.find('.', word.rfind('/'));
  const bool has_extension = dot < word.size() - 1 && word[dot + 1] >= 'A';
  return begins_as_path(word) || has_extension || std::ranges::count(word, '/') > 1;
}

/// A study names a run's folder after its values, and spells a path there as `task.path=home-me-book.txt-CHECKSUM`.
/// Only the checksum stays, wherever such a name stands in the text.
std::string without_spelled_paths(std::string_view text) {
  constexpr size_t checksum_digits = 8;
  std::string shown;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(" ,:;/"), text.size());
    std::string part(text.substr(0, end));
    const size_t sign = part.find('='), dash = part.rfind('-');
    const bool is_abridged = dash != not_found && sign < dash && part.size() - dash - 1 == checksum_digits;
    if (is_abridged && is_path_key(std::string_view(part).substr(0, sign))) part.erase(sign + 1, dash - sign);
    (shown += part) += text.substr(end, 1);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return shown;
}

std::string last_name(std::string_view path) {
  path = path.substr(0, path.find_last_not_of('/') + 1);
  return std::string(path.substr(path.rfind('/') + 1));
}

/// The length of the path that a text begins with. It goes on over blanks, where a slash soon follows in the same
/// phrase.
size_t path_length(std::string_view text) {
  constexpr int most_blanks_in_name = 4;
  size_t last_slash = 0;
  int blanks = 0;
  for (size_t index = 0; index < text.size() && blanks <= most_blanks_in_name; ++index) {
    const std::string_view rest = text.substr(index);
    if (rest.starts_with(" /") || rest.starts_with(": ") || rest.starts_with("; ") || rest.starts_with('"')) break;
    blanks += rest.front() == ' ' ? 1 : 0;
    if (rest.front() != '/') continue;
    last_slash = index;
    blanks = 0;
  }
  return std::min(text.find_first_of(" \n\"'", last_slash), text.size());
}

std::string message_without_paths(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(" \n\"'([="));
    const bool is_path = is_path_word(word);
    const size_t length = is_path ? std::max(path_length(text), word.size()) : word.size();
    (shown += is_path ? last_name(text.substr(0, length)) : std::string(word)) += text.substr(length, 1);
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return without_spelled_paths(shown);
}

Json json_or_null(const std::string& text) {
  try {
    return parse_json(text);
  } catch (const InputError&) {
    return {};
  }
}

class PathHider {
 public:
  /// A string may itself be JSON, or an override.
  void hide_in_settings(Json& value, const std::string& key) {
    if (value.is_string()) {
      value = setting_without_paths(value.get<std::string>(), key);
    } else if (value.is_object()) {
      for (auto item = value.begin(); item != value.end(); ++item) hide_in_settings(*item, item.key());
    } else if (value.is_array()) {
      for (Json& item : value) hide_in_settings(item, key);
    }
  }

 private:
  std::string setting_without_paths(const std::string& text, const std::string& key) {
    if (text.find('/') == not_found || key.ends_with("metric")) return text;
    if (Json inner = json_or_null(text); !inner.is_null()) {
      hide_in_settings(inner, key);
      return to_text(inner);
    }
    if (const size_t sign = text.find('='); sign < text.find_first_of("/ ") && !is_path_key(key)) {  // KEY=VALUE
      return text.substr(0, sign + 1) + setting_without_paths(text.substr(sign + 1), text.substr(0, sign));
    }
    return is_path_key(key) || begins_as_path(text) ? numbered_name(text) : message_without_paths(text);
  }

  std::string numbered_name(const std::string& path) {
    const std::string name = without_spelled_paths(last_name(path));
    // One file may be named both by a relative path and by an absolute one.
    std::vector<std::string>& paths = paths_by_name_[{name, path.starts_with('/')}];
    const auto number = std::ranges::find(paths, path) - paths.begin() + 1;
    if (number > std::ssize(paths)) paths.push_back(path);
    return number == 1 ? name : detail::concat(name, " (", number, ")");
  }

  std::map<std::pair<std::string, bool>, std::vector<std::string>> paths_by_name_;
};

void hide_in_messages(Json& value) {
  if (value.is_string()) value = message_without_paths(value.get<std::string>());
  if (value.is_array()) std::ranges::for_each(value, hide_in_messages);
}

/// Most text in a row is data, such as tokens, so only the columns that are named as paths are read as such.
void hide_in_row(Json& row, PathHider& hider) {
  for (auto cell = row.begin(); row.is_object() && cell != row.end(); ++cell) {
    if (is_path_key(cell.key())) hider.hide_in_settings(*cell, cell.key());
    if (cell.key() == "other" && cell->is_string()) *cell = without_spelled_paths(cell->get<std::string>());
  }
}

void hide_in_part(Json& part, const std::string& key, PathHider& hider) {
  if (key == "curves" || key == "figures") return;
  if (key == "rows" || key == "plain_rows") {  // of an analysis, whose columns may have any of the names below
    for (Json& row : part) hide_in_row(row, hider);
    return;
  }
  if (part.is_array() && (key == "config" || key == "record" || key == "settings")) {
    for (Json& pair : part) hider.hide_in_settings(pair.at(1), pair.at(0));
  } else if ((key == "values" || key == "changes") && part.is_object()) {  // of a study's cell, or an explained part
    hider.hide_in_settings(part, key);
  } else if (key == "errors" || key == "problem") {
    hide_in_messages(part);
  } else if (part.is_object()) {
    for (auto item = part.begin(); item != part.end(); ++item) hide_in_part(*item, item.key(), hider);
  } else if (part.is_array()) {
    for (Json& item : part) hide_in_part(item, key, hider);
  } else if (part.is_string() && key == "name") {
    part = without_spelled_paths(part.get<std::string>());
  }
}

}  // namespace

void hide_paths(Json& page) {
  PathHider hider;
  hide_in_part(page, "", hider);
}

}  // namespace abrupt
