#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <string>
#include <utility>

#include "curves/logs/arrays.hpp"
#include "curves/logs/keys.hpp"
#include "curves/logs/rows.hpp"

namespace abrupt::logs {
namespace {

// Python writes NaN and Infinity. A number comes as its text, which also names a run.
constexpr unsigned json_flags = rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag;
constexpr unsigned document_flags = json_flags | rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseIterativeFlag;

/// Makes rows of the parser's events. An object in a list is a row, and so is a line of JSON Lines. Lists of numbers
/// outside of any row are columns. Nested keys are joined with dots.
class RowBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, RowBuilder> {
 public:
  RowBuilder(const Lines& lines, bool is_document, std::string_view curve, const VisitRow& visit)
      : lines_(lines), is_document_(is_document), curve_(curve), visit_(visit) {}

  // NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-shadowing-base-method): RapidJSON's names
  bool Null() { return add("null"); }
  bool Bool(bool value) { return add(value ? "true" : "false"); }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) { return add({text, size}); }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    key_.resize(levels_.back().key_size);
    if (key_.size() > row_key_size_) key_ += '.';
    key_.append(text, size);
    return true;
  }
  bool StartObject() {
    if (row_depth_ == 0 && (levels_.empty() ? !is_document_ : levels_.back().is_list)) begin_row();
    return enter(false);
  }
  bool EndObject(rapidjson::SizeType /*size*/) {
    if (levels_.size() == row_depth_) end_row();
    return leave();
  }
  bool StartArray() {
    if (row_depth_ > 0) add("a list");
    if (row_depth_ == 0 && !is_document_) throw lines_.error("a row must be an object, not a list");
    tuple_.clear();
    return enter(true);
  }
  bool EndArray(rapidjson::SizeType /*size*/) {
    if (row_depth_ == 0 && lists_ == 2 && !tuple_.empty()) end_tuple();
    return leave();
  }
  // NOLINTEND(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)

  /// After each document. One without lists is a row itself.
  void end_document() {
    if (!std::exchange(has_lists_, false)) end_row();
    if (columns_.size() == 1 && columns_.front().name.empty()) columns_.front().name = curve_;
    visit_columns(columns_, visit_);
    columns_.clear();
  }

 private:
  struct Level {
    bool is_list;
    size_t key_size;
  };
  struct Cell {
    std::string key, text;
  };

  bool enter(bool is_list) {
    constexpr size_t deepest = 64;
    if (levels_.size() == deepest) throw lines_.error("nested deeper than the limit of ", deepest, " levels");
    levels_.push_back({is_list, key_.size()});
    lists_ += is_list ? 1 : 0;
    return true;
  }

  bool leave() {
    key_.resize(levels_.back().key_size);
    lists_ -= levels_.back().is_list ? 1 : 0;
    levels_.pop_back();
    return true;
  }

  bool add(std::string_view text) {
    if (levels_.empty()) throw lines_.error("a row must be an object, not ", text.substr(0, 200));
    if (row_depth_ > 0 ? lists_ == lists_around_row_ : lists_ == 0) {
      if (size_ == cells_.size()) cells_.emplace_back();
      cells_[size_].key.assign(key_, row_key_size_);
      cells_[size_++].text = text;
    } else if (row_depth_ == 0) {
      add_to_list(parse_number(text).value_or(no_value));
    }
    return true;
  }

  void add_to_list(double number) {
    has_lists_ = true;
    if (lists_ > 1) return tuple_.push_back(number);
    if (columns_.empty() || columns_.back().name != key_) columns_.push_back({key_, {}});
    columns_.back().values.push_back(number);
  }

  void end_tuple() {
    row_.run = {};
    row_.line = lines_.number();
    const bool is_named = name_numbers(tuple_, key_.empty() ? curve_ : key_, row_);
    if (!is_named && key_.empty()) {
      throw lines_.error("a list of ", tuple_.size(), " numbers is neither a step and a value, nor a row with names");
    }
    if (is_named) visit_(row_);
    tuple_.clear();
  }

  void begin_row() {
    has_lists_ = true;
    row_depth_ = levels_.size() + 1;
    row_key_size_ = key_.size();
    lists_around_row_ = lists_;
    size_ = 0;
  }

  /// The key of a list of rows names their split, or else their run.
  void end_row() {
    const std::string_view list = std::string_view(key_).substr(0, row_key_size_);
    const bool is_split = split_named(list) != Split::none;
    row_.run = is_split || list == "log_history" ? "" : list;
    row_.line = lines_.number();
    row_.entries.clear();
    bool has_means = false;  // of the whole run, as Trainer's closing row does. They are no points of its curves
    for (const auto& [key, text] : std::span(cells_).first(size_)) {
      const std::optional<double> number = parse_number(text);
      row_.entries.push_back({key, number.value_or(no_value), text, !number});
      has_means |= key == "train_runtime";
    }
    if (is_split) row_.entries.push_back({"split", no_value, list, true});
    if (!has_means) visit_(row_);
    row_depth_ = row_key_size_ = size_ = 0;
  }

  const Lines& lines_;
  bool is_document_;
  std::string_view curve_;
  const VisitRow& visit_;
  std::vector<Level> levels_;
  std::string key_;                          ///< the keys that lead to the current value
  size_t lists_ = 0, lists_around_row_ = 0;  ///< how many of the levels are lists
  size_t row_depth_ = 0, row_key_size_ = 0;  ///< of the row that is open, or 0
  std::vector<Cell> cells_;                  ///< the first `size_` are the row's
  size_t size_ = 0;
  std::vector<Column> columns_;
  std::vector<double> tuple_;  ///< a list within a list
  bool has_lists_ = false;
  Row row_;
};

/// Hands the parser one line at a time, so that no document is held whole.
class LineStream {
 public:
  using Ch = char;

  explicit LineStream(Lines& lines) : lines_(&lines), rest_(lines.next()) {}

  // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static): RapidJSON's interface
  char Peek() const { return !rest_ ? '\0' : rest_->empty() ? '\n' : rest_->front(); }
  char Take() {
    const char mark = Peek();
    if (rest_) rest_ = rest_->empty() ? lines_->next() : rest_->substr(1);
    return mark;
  }
  size_t Tell() const { return 0; }
  char* PutBegin() { return nullptr; }
  void Put(char /*mark*/) {}
  size_t PutEnd(char* /*first*/) { return 0; }
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

 private:
  Lines* lines_;
  std::optional<std::string_view> rest_;
};

InputError syntax_error(const Lines& lines, const rapidjson::ParseResult& result) {
  return lines.error("syntax error: ", rapidjson::GetParseError_En(result.Code()));
}

void read_json_lines(Lines& lines, const VisitRow& visit) {
  RowBuilder builder(lines, false, {}, visit);
  rapidjson::Reader reader;
  std::string text;
  while (const auto line = lines.next()) {
    text = trimmed(*line);
    if (text.empty()) continue;
    rapidjson::InsituStringStream stream(text.data());
    if (const auto result = reader.Parse<json_flags | rapidjson::kParseInsituFlag>(stream, builder); result.IsError()) {
      if (lines.is_torn() && lines.number() > 1) return;
      throw syntax_error(lines, result);
    }
  }
}

void read_json_documents(Lines& lines, std::string_view curve, const VisitRow& visit) {
  RowBuilder builder(lines, true, curve, visit);
  rapidjson::Reader reader;
  LineStream stream(lines);
  for (rapidjson::SkipWhitespace(stream); stream.Peek() != '\0'; rapidjson::SkipWhitespace(stream)) {
    if (const auto result = reader.Parse<document_flags>(stream, builder); result.IsError())
      throw syntax_error(lines, result);
    builder.end_document();
  }
}

std::string_view from_first_mark(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// How far the text is objects and lists of JSON, one after another.
size_t json_size(std::string_view text) {
  rapidjson::BaseReaderHandler<> ignore;
  rapidjson::Reader reader;
  rapidjson::MemoryStream stream(text.data(), text.size());
  for (rapidjson::SkipWhitespace(stream); stream.Peek() == '{' || stream.Peek() == '[';
       rapidjson::SkipWhitespace(stream)) {
    if (const auto result = reader.Parse<document_flags>(stream, ignore); result.IsError()) return result.Offset();
  }
  return stream.Tell();
}

}  // namespace

bool begins_json(std::string_view text) {
  constexpr size_t longest_token = 256;  // which the end of the text may cut
  text = from_first_mark(text);
  if (!text.starts_with('{') && !text.starts_with('[')) return false;
  const size_t size = json_size(text);
  if (size == text.size() || (size > longest_token && size + longest_token > text.size() && text.back() != '\n'))
    return true;
  const std::string_view damaged = from_first_mark(text.substr(text.find_last_of("\r\n", size) + 1));
  return damaged.starts_with("{\"") || damaged.starts_with('"');
}

void read_json_rows(Lines& lines, std::string_view curve, const VisitRow& visit) {
  std::string_view rest = from_first_mark(lines.ahead());
  const std::string_view first = trimmed(take_line(rest));
  const bool is_row = first.starts_with('{') && first.ends_with('}') && !from_first_mark(rest).empty();
  if (is_row && json_size(std::string(first) + " ") > first.size()) {
    read_json_lines(lines, visit);
  } else {
    read_json_documents(lines, curve, visit);
  }
}

}  // namespace abrupt::logs
