#define BOOST_REGEX_STANDALONE  // without the rest of Boost

#include <algorithm>
#include <boost/regex.hpp>
#include <cmath>
#include <map>

#include "curves/logs/keys.hpp"
#include "curves/logs/printed_numbers.hpp"
#include "curves/logs/rows.hpp"

namespace abrupt::logs {
namespace {

/// The opening of a named group, in Python's spelling or in Perl's.
const boost::regex& group_opening() {
  static const boost::regex opening(R"((?<!\\)\(\?P?<([A-Za-z_]\w*)>)");
  return opening;
}

boost::regex compiled(const std::string& pattern) {
  try {
    return boost::regex(boost::regex_replace(pattern, group_opening(), R"(\(?<$1>)"));
  } catch (const boost::regex_error& error) {
    throw InputError("--pattern is no regular expression: ", error.what());
  }
}

Entry entry_of_group(std::string_view name, std::string_view text, const LogOptions& options) {
  std::string_view rest = text = trimmed(text);
  const std::optional<PrintedNumber> number = take_number(rest, options.decimal);
  const bool is_counter = name == "step" || name == "epoch" || name == options.step_key;
  if (number && (rest.empty() || rest == "." || rest == "%") && (is_counter || !number->is_ambiguous)) {
    return {name, number->value, text};
  }
  return {name, no_value, text, !std::isnan(parse_number(text).value_or(0)) && !is_any_word(text, "inf", "-inf")};
}

/// The line with each number, and the spaces that pad it, as one `0`.
std::string shape_of(std::string_view line) {
  static const boost::regex number(R"(\s*-?\d[\d.]*(e[-+]?\d+)?)");
  return boost::regex_replace(std::string(line), number, "0");
}

/// Takes the first whole number that a fraction follows for the step, and that fraction for the loss.
std::optional<std::string> pattern_for(std::string_view line) {
  static const boost::regex step_and_loss(R"((?:^|[\s\[(:=])\d+(?![\d.]|[-:]\d)(\D{1,40}?)-?\d+\.\d)");
  static const boost::regex sign(R"([.^$|()*+?{}\\\[\]])"), blanks(R"(\s+)"), quote("'");
  const std::string text(line);
  boost::smatch match;
  if (!boost::regex_search(text, match, step_and_loss)) return std::nullopt;
  const std::string between = boost::regex_replace(boost::regex_replace(match.str(1), sign, R"(\\$&)"), quote, ".");
  return R"((?P<step>\d+))" + boost::regex_replace(between, blanks, R"(\\s+)") + R"((?P<loss>[-+.\deE]+))";
}

}  // namespace

std::vector<std::string> groups_of(const std::string& pattern) {
  std::vector<std::string> names;
  for (boost::sregex_iterator group(pattern.begin(), pattern.end(), group_opening()), end; group != end; ++group) {
    if (std::ranges::find(names, group->str(1)) == names.end()) names.push_back(group->str(1));
  }
  return names;
}

void read_pattern_rows(Lines& lines, const LogOptions& options, const VisitRow& visit) {
  const boost::regex pattern = compiled(options.pattern);
  const std::vector<std::string> names = groups_of(options.pattern);
  std::vector<double> counters(names.size(), no_value);  // the last `step` and `epoch`, for a match that has none
  Row row;
  std::string buffer;
  boost::cmatch match;
  const auto search = [&](std::string_view text) {
    try {
      return boost::regex_search(text.data(), text.data() + text.size(), match, pattern);
    } catch (const std::runtime_error&) {
      throw lines.error("--pattern can match this line in too many ways; make it more exact");
    }
  };
  while (const auto line = lines.next()) {
    if (!search(without_escapes(*line, buffer))) continue;
    row.entries.clear();
    row.line = lines.number();
    for (size_t index = 0; index < names.size(); ++index) {
      const auto& group = match[names[index]];
      row.entries.push_back(group.matched ? entry_of_group(names[index], {group.first, group.second}, options)
                                          : Entry{names[index], counters[index]});
      if (names[index] == "step" || names[index] == "epoch") counters[index] = row.entries.back().number;
    }
    visit(row);
  }
}

std::string suggest_pattern(std::string_view text) {
  constexpr size_t longest_shown = 200;
  constexpr size_t weight_of_row = 4;  // of a line with a whole number and a fraction, against other lines
  struct Shape {
    size_t count = 0;
    std::string line;
    size_t weight = 1;
  };
  std::map<std::string, Shape> shapes;
  const Shape* most_usual = nullptr;
  std::string buffer;
  for (text = text.substr(0, 1 << 18); !text.empty();) {
    const std::string_view line = trimmed(without_escapes(take_line(text), buffer)).substr(0, longest_shown);
    if (line.find_first_of("0123456789") == std::string_view::npos) continue;
    Shape& shape = shapes[shape_of(line)];
    if (shape.line.empty()) shape = {.line = std::string(line), .weight = pattern_for(line) ? weight_of_row : 1};
    shape.count += shape.weight;
    if (most_usual == nullptr || shape.count > most_usual->count) most_usual = &shape;
  }
  if (most_usual == nullptr) return {};
  std::string line = most_usual->line;
  std::ranges::replace_if(line, [](char mark) { return mark >= 0 && mark < ' '; }, ' ');
  return detail::concat(". Its usual line is \"", line, "\"; to name that line's numbers yourself, adapt --pattern '",
                        pattern_for(line).value_or(R"(step (?P<step>\d+).* loss (?P<loss>\S+))"), "'");
}

}  // namespace abrupt::logs
