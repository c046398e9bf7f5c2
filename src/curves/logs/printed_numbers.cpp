#include "curves/logs/printed_numbers.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "curves/logs/counters.hpp"
#include "curves/logs/keys.hpp"

namespace abrupt::logs {
namespace {

char at(std::string_view text, size_t place) { return place < text.size() ? text[place] : '\0'; }
bool is_digit(char mark) { return mark >= '0' && mark <= '9'; }
bool may_begin_number(char mark) { return is_digit(mark) || mark == '-' || mark == '+' || mark == '.'; }
bool is_ascii_letter(char mark) { return (mark >= 'a' && mark <= 'z') || (mark >= 'A' && mark <= 'Z'); }

/// The bytes of the UTF-8 character that `lead` begins, if that is a bar, an arrow, an emoji or wide punctuation.
size_t symbol_size(char lead) { return lead == '\xE2' || lead == '\xEF' ? 3 : lead == '\xF0' ? 4 : 0; }
bool is_letter(char mark) {
  return is_ascii_letter(mark) || mark == '_' || ((mark & 0x80) != 0 && symbol_size(mark) == 0);
}

template <class Test>
size_t end_of(std::string_view text, size_t place, const Test& test) {
  while (place < text.size() && test(text[place])) ++place;
  return place;
}
size_t end_of_digits(std::string_view text, size_t place) { return end_of(text, place, is_digit); }
size_t end_of_spaces(std::string_view text, size_t place) {
  return end_of(text, place, [](char mark) { return mark == ' '; });
}

/// `Acc@1` and `train/box_loss` are words, but `Epoch10` is a word and a number.
size_t word_size(std::string_view text) {
  size_t size = end_of(text, 0, is_letter);
  const bool has_digits = is_digit(at(text, size)) || (at(text, size) == '-' && is_digit(at(text, size + 1)));
  if (has_digits && counter_named(text.substr(0, size)) != Counts::nothing) return size;
  const auto is_inner = [](char mark) { return is_letter(mark) || is_digit(mark); };
  for (;; ++size) {
    size = end_of(text, size, is_inner);
    const char mark = at(text, size);
    const bool joins = mark == '/' || mark == '.' || mark == '-' || mark == '@' || mark == '\'';
    if (!joins || !is_inner(at(text, size + 1))) return size;
  }
}

/// Reads a line from left to right, and keeps the words that may become the next number's label.
class NumberFinder {
 public:
  NumberFinder(std::string_view line, Decimal decimal, std::vector<PrintedNumber>& numbers)
      : rest_(line), decimal_(decimal), numbers_(numbers) {}

  std::string_view find_all() {
    constexpr size_t most_numbers = 1000;
    while (!rest_.empty() && numbers_.size() < most_numbers) {
      if (is_letter(rest_.front())) {
        take_word();
      } else if (!may_begin_number(rest_.front()) || !take_labelled_number()) {
        take_punctuation();
      }
    }
    end_label();
    return next_.split;
  }

 private:
  void end_label() {
    if (!next_.own_split.empty()) next_.split = next_.own_split;
    if (!next_.label.empty()) next_.follows_label = false;
    next_.label = next_.own_split = {};
  }

  void add(const PrintedNumber& found) {
    PrintedNumber& number = numbers_.emplace_back(found);
    number.follows_label = std::exchange(next_.follows_label, false);
    number.label = next_.label;
    number.own_split = next_.own_split;
    number.split = next_.split;
    number.bracket = next_.bracket;
    number.follows_number = next_.follows_number;
    number.after = rest_;
    next_.label = next_.own_split = {};
    next_.follows_number = may_be_unit_ = true;
  }

  void take_word() {
    const std::string_view word = rest_.substr(0, word_size(rest_));
    rest_.remove_prefix(word.size());
    if (next_.follows_number && is_any_word(word, "is", "was")) return;  // `loss at step 10 is 2.3`
    if (!next_.label.empty()) {
      if (is_any_word(word, "nan", "inf")) return add({.text = word});
      if (is_any_word(word, "is", "was", "of", "tensor", "tf.tensor", "array") || word.starts_with("np.float")) return;
    }
    if (rest_.starts_with('-') && is_digit(at(rest_, 1))) rest_.remove_prefix(1);  // `Epoch-1`
    const bool is_unit = std::exchange(may_be_unit_, false) &&
                         (is_any_word(word, "s", "ms", "sec", "secs", "seconds", "min", "mb", "gb", "batches") ||
                          word.ends_with("/s") || word.ends_with("/sec"));
    if (std::exchange(is_label_closed_, false)) end_label();
    next_.follows_number = false;
    if (is_unit || is_any_word(word, "info", "debug", "warning", "and", "with", "the")) return end_label();
    next_.label = {next_.label.empty() ? word.data() : next_.label.data(), word.data() + word.size()};
    const std::string_view first = word.substr(0, end_of(word, 0, [](char mark) { return mark != '-'; }));
    if (split_named(first) != Split::none) next_.own_split = first;
    if (first.size() < word.size()) {
      const std::string_view last = word.substr(word.rfind('-') + 1);
      if (split_named(last) != Split::none) next_.own_split = last;
    }
    take_remark();
  }

  /// `loss (avg)` is one label, and `Epoch(train)` is a label and a split.
  void take_remark() {
    const size_t open = rest_.starts_with(' ') ? 1 : 0;
    if (at(rest_, open) != '(') return;
    const size_t close =
        end_of(rest_, open + 1, [](char mark) { return is_letter(mark) || mark == '%' || mark == '/'; });
    if (at(rest_, close) != ')') return;
    if (const std::string_view remark = rest_.substr(open + 1, close - open - 1); split_named(remark) != Split::none) {
      next_.split = remark;
    } else {
      next_.label = {next_.label.begin(), rest_.begin() + close + 1};
    }
    rest_.remove_prefix(close + 1);
  }

  bool take_labelled_number() {
    // In `[1,200]` a comma divides an epoch from a step.
    const bool is_pair = next_.bracket == '[' && next_.label.empty();
    std::string_view text = is_pair ? rest_.substr(0, end_of(rest_, 0, [](char mark) { return mark != ','; })) : rest_;
    std::optional<PrintedNumber> number = take_number(text, decimal_);
    if (!number) return false;
    rest_.remove_prefix(number->text.size());
    if (begins_range_of_steps()) {
      rest_.remove_prefix(1);
      return true;
    }
    take_total(*number);
    if (const char mark = at(rest_, 0);
        is_digit(at(rest_, 1)) && (mark == ':' || mark == '-' || mark == '.' || mark == '/')) {
      if (counter_named(next_.label) == Counts::epochs) {  // `Epoch 3-100` is no date
        add(*number);
        rest_.remove_prefix(1);
      } else {
        pass_over_date();
      }
      return true;
    }
    number->unit = rest_.substr(0, rest_.starts_with('%') ? 1 : is_letter(at(rest_, 0)) ? word_size(rest_) : 0);
    rest_.remove_prefix(number->unit.size());
    add(*number);
    return true;
  }

  /// After the first number of `Batch [0-100]` or `1-100batch`. The row is that of the last step.
  bool begins_range_of_steps() const {
    if (at(rest_, 0) != '-' || !is_digit(at(rest_, 1))) return false;
    const std::string_view after = rest_.substr(end_of_digits(rest_, 1));
    const bool has_label = after.starts_with(']') && counter_named(next_.label) != Counts::nothing;
    return has_label || counter_named(after.substr(0, end_of(after, 0, is_letter))) != Counts::nothing;
  }

  /// The second number of `1/10`, `1 of 10` or `[1]/[10]`.
  void take_total(PrintedNumber& number) {
    const size_t place = end_of_spaces(rest_, 0);
    const std::string_view sign = rest_.substr(place);
    const size_t size = sign.starts_with('/') ? 1 : sign.starts_with("of ") || sign.starts_with("]/[") ? 3 : 0;
    if (size == 0) return;
    std::string_view text = rest_.substr(end_of_spaces(rest_, place + size));
    const std::optional<PrintedNumber> total = take_number(text, decimal_);
    if (!total) return;
    number.total = total->value;
    number.text = {number.text.begin(), text.begin()};
    rest_ = text;
  }

  void pass_over_date() {
    const auto is_part = [](char mark) {
      return is_digit(mark) || mark == ':' || mark == '-' || mark == '.' || mark == '/';
    };
    size_t size = end_of(rest_, 0, is_part);
    if (at(rest_, size) == ',' && is_digit(at(rest_, size + 1))) size = end_of_digits(rest_, size + 1);
    // `03/01 12:00:00` is a day, and no step of a total.
    const bool follows_day = !numbers_.empty() && numbers_.back().total > 0 && numbers_.back().text.size() == 5 &&
                             rest_.data() - numbers_.back().after.data() <= 3 && rest_.starts_with(':');
    if (follows_day) numbers_.pop_back();
    rest_.remove_prefix(size);
    end_label();
    next_.follows_number = false;
  }

  void take_punctuation() {
    const char mark = rest_.front();
    const bool is_wide_colon = rest_.starts_with("：");
    if (mark == '[' || mark == '(') next_.bracket = mark;
    if (mark == ']' || mark == ')') next_.bracket = 0;
    if (mark == ',' || mark == ';' || mark == '|' || mark == '/' || mark == '}' ||
        (symbol_size(mark) > 0 && !is_wide_colon)) {
      const bool lists_labels = mark == ',' && !next_.label.empty();
      end_label();
      next_.follows_label = lists_labels;
    }
    if (mark != ' ' || at(rest_, 1) == ' ') is_label_closed_ = true;
    rest_.remove_prefix(std::clamp<size_t>(symbol_size(mark), 1, rest_.size()));
  }

  std::string_view rest_;
  Decimal decimal_;
  std::vector<PrintedNumber>& numbers_;
  PrintedNumber next_;            ///< what is known of the next number before it comes
  bool is_label_closed_ = false;  ///< a number may still take the label, but a word begins another
  bool may_be_unit_ = false;      ///< no word has come since the last number
};

}  // namespace

std::optional<PrintedNumber> take_number(std::string_view& text, Decimal decimal) {
  const char point = decimal == Decimal::comma ? ',' : '.', grouping = point == '.' ? ',' : '.';
  const size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const size_t digits = end_of_digits(text, sign);
  if (digits == sign && !(at(text, sign) == '.' && is_digit(at(text, sign + 1)))) return std::nullopt;
  size_t whole = digits;
  const bool may_have_groups = digits - sign <= 3 && text[sign] != '0';
  while (may_have_groups && (at(text, whole) == grouping || at(text, whole) == '_') &&
         end_of_digits(text, whole + 1) == whole + 4) {
    whole += 4;
  }
  // A mark that divides no thousands, as in `2,31`, is a decimal one if the log has those. Otherwise it may be.
  const bool is_stray = whole == digits && at(text, whole) == grouping && is_digit(at(text, whole + 1)) &&
                        at(text, end_of_digits(text, whole + 1)) != point;
  const bool has_decimals =
      (at(text, whole) == point || (is_stray && grouping == '.')) && is_digit(at(text, whole + 1));
  size_t size = has_decimals ? end_of_digits(text, whole + 1) : whole;
  if (const size_t e = size + (!has_decimals && at(text, size) == '.' ? 1 : 0);
      at(text, e) == 'e' || at(text, e) == 'E') {
    const size_t first = e + (at(text, e + 1) == '-' || at(text, e + 1) == '+' ? 2 : 1);
    if (is_digit(at(text, first))) size = end_of_digits(text, first);
  }
  PrintedNumber number = {.text = text.substr(0, size), .is_whole = size == whole};
  number.is_ambiguous =
      decimal == Decimal::automatic && number.is_whole && (is_stray || (whole == digits + 4 && text[digits] == ','));
  const auto parse = [&](std::string_view plain) {
    std::from_chars(plain.data() + (plain.starts_with('+') ? 1 : 0), plain.data() + plain.size(), number.value);
  };
  if (whole > digits || point == ',') {
    std::string buffer(text.substr(0, whole));
    std::erase_if(buffer, [&](char mark) { return mark == grouping || mark == '_'; });
    buffer += number.text.substr(whole);
    std::ranges::replace(buffer, ',', '.');
    parse(buffer);
  } else {
    parse(number.text);
  }
  text.remove_prefix(size);
  return number;
}

std::string_view find_numbers(std::string_view line, Decimal decimal, std::vector<PrintedNumber>& numbers) {
  numbers.clear();
  return NumberFinder(line, decimal, numbers).find_all();
}

std::string_view without_escapes(std::string_view line, std::string& buffer) {
  constexpr std::string_view no_break_space = "\u00A0";
  if (line.find('\x1b') == std::string_view::npos && line.find(no_break_space) == std::string_view::npos) return line;
  buffer.clear();
  for (size_t code = 0; (code = line.find('\x1b')) != std::string_view::npos;) {
    buffer += line.substr(0, code);
    const size_t last = end_of(line, code, [](char mark) { return !is_ascii_letter(mark); });
    line.remove_prefix(std::min(last + 1, line.size()));
  }
  buffer += line;
  size_t size = 0;
  for (size_t place = 0; place < buffer.size(); ++place) {
    const bool is_space = std::string_view(buffer).substr(place).starts_with(no_break_space);
    buffer[size++] = is_space ? ' ' : buffer[place];
    if (is_space) ++place;
  }
  return {buffer.data(), size};
}

}  // namespace abrupt::logs
