#include "io/lines.hpp"

#include <algorithm>

#include "io/files.hpp"

namespace abrupt {

std::string_view trimmed(std::string_view text) {
  const auto is_blank = [](char character) { return character == ' ' || character == '\t' || character == '\r'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

namespace {

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

}  // namespace

Lines::Lines(std::filesystem::path path) : path_(std::move(path)), file_(open_input(path_)) {
  read_more();
  ahead_ = without_byte_order_mark(ahead_);
  if (ahead_.find('\n') == std::string_view::npos && ahead_.find('\r') != std::string_view::npos) line_end_ = '\r';
}

std::optional<std::string_view> Lines::next() {
  if (number_ == 0 && ahead_.substr(0, 256).find('\0') != std::string_view::npos) {
    throw InputError(path_, " is not UTF-8 text; unpack it if it is compressed, or save it as CSV in UTF-8");
  }
  size_t end = ahead_.find(line_end_);
  while (end == std::string_view::npos && ahead_.size() <= longest && read_more()) end = ahead_.find(line_end_);
  if (ahead_.empty()) return std::nullopt;
  ++number_;
  is_torn_ = end == std::string_view::npos;
  std::string_view line = ahead_.substr(0, end);
  if (line.size() > longest) throw error("longer than the limit of ", longest, " bytes");
  ahead_.remove_prefix(line.size() + (is_torn_ ? 0 : 1));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return without_byte_order_mark(line);  // files that were joined have one each
}

bool Lines::read_more() {
  constexpr size_t piece = 1 << 20;
  const size_t left = ahead_.size();
  buffer_.erase(0, buffer_.size() - left);
  buffer_.resize(left + piece);
  buffer_.resize(left + file_.read(buffer_.data() + left, piece).gcount());
  if (file_.bad()) throw Error("cannot read ", path_, " after line ", number_);
  ahead_ = buffer_;
  return buffer_.size() > left;
}

}  // namespace abrupt
