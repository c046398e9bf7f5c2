#include "curves/logs/counters.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "curves/logs/keys.hpp"
#include "io/lines.hpp"

namespace abrupt::logs {
namespace {

std::string_view last_word(std::string_view words) { return words.substr(words.rfind(' ') + 1); }

std::string_view without_last_word(std::string_view words) {
  return trimmed(words.substr(0, words.size() - last_word(words).size()));
}

/// The counter that the label names, as in `Eval step 10`, `global step 10`, `3epoch` or `after 10 steps`.
Counter counter_of(const PrintedNumber& number, bool begins_line) {
  Counter counter = {
      .word = last_word(number.label), .text = number.text, .value = number.value, .total = number.total};
  counter.counts = counter_named(counter.word);
  std::string_view unit = number.unit;
  if (number.label == number.own_split && !unit.empty() && counter_named(unit) != Counts::nothing) {
    counter.counts = counter_named(counter.word = std::exchange(unit, {}));
  } else if (is_word(counter.word, "after")) {
    std::string_view words = trimmed(number.after);
    if (words.starts_with("training ")) words.remove_prefix(words.find(' ') + 1);
    counter.counts = counter_named(counter.word = words.substr(0, words.find_first_of(" ,:(")));
  } else if (begins_line && number.label == "s") {  // llm.c's
    counter.counts = Counts::steps;
  }
  if (counter.counts == Counts::nothing) return counter;
  counter.heading = without_last_word(number.label);
  const std::string_view before = last_word(counter.heading);
  if (counter.counts == Counts::steps && is_word(before, "global")) counter.counts = Counts::global_steps;
  const double factor = is_any_word(unit, "", "st", "nd", "rd", "th") ? 1
                        : is_word(unit, "k")                          ? 1e3
                        : unit == "M"                                 ? 1e6
                                                                      : no_value;
  if (factor > 1) counter.value = std::round(counter.value * factor);
  const bool is_setting = is_any_word(before, "max", "num", "total", "warmup", "best", "per", "every");
  if (is_setting || !(counter.value * factor >= 0)) counter.counts = Counts::nothing;
  return counter;
}

/// `step 1.700` has either a wrong decimal mark or no step. It is taken as the step, so that it is refused.
bool is_count(const Counter& counter, const PrintedNumber& number) {
  if (counter.counts == Counts::nothing) return false;
  if (number.is_whole || !number.unit.empty()) return true;
  const bool has_three_decimals = number.text.size() > 4 && number.text.rfind('.') == number.text.size() - 4;
  return counter.counts <= Counts::steps &&
         (counter.value == std::floor(counter.value) || (has_three_decimals && counter.value > 1));
}

/// As in `10/100 [00:01<00:09]`.
bool has_clock_of_bar(const PrintedNumber& number) {
  return number.after.starts_with(" [") && number.after.substr(0, 6).find(':') != std::string_view::npos;
}

/// Whether a number without a counter's name stands as counters do: `10/100`, `[10]`, `Train: 10`, or first in a line.
bool stands_as_counter(const PrintedNumber& number, bool begins_line, bool follows_counter, const PrintedLine& line) {
  constexpr double clock_seconds = 1e9;
  if (!number.is_whole || !number.unit.empty() || number.value < 0 || number.value >= clock_seconds) return false;
  const bool is_bare = number.label.empty() || last_word(number.label) == number.own_split;
  if (number.total == 0) {
    return line.metrics.empty() && is_bare &&
           (number.bracket == '[' || begins_line || follows_counter || !number.label.empty());
  }
  if (number.value > number.total) return false;
  // After a metric, a fraction is as likely to be the share of right answers, unless a progress bar's clock follows.
  if (!line.metrics.empty()) {
    return is_bare && (has_clock_of_bar(number) || (!line.epoch && number.bracket != '('));
  }
  const std::string label = plain_spelling(number.label);
  const auto has = [&](const char* part) { return label.find(part) != std::string::npos; };
  return is_bare || (!line.epoch && !has("acc") && !has("correct") && !has("fold"));
}

bool is_source_line(std::string_view label) {
  return label.ends_with(".py") || label.ends_with(".cpp") || label.ends_with(".cc") || last_word(label) == "line";
}

/// Whether the metric's number is part of a name whose value is `next`, as in `loss over 100 steps: 2.3`.
bool is_part_of_name(const PrintedNumber& metric, const PrintedNumber& next) {
  if (!metric.is_whole || metric.is_ambiguous || metric.total != 0 || next.is_whole || !next.unit.empty()) return false;
  const std::string_view between(metric.after.begin(), next.text.begin());
  const bool has_no_label = next.label.empty() || counter_named(next.label) != Counts::nothing;
  return has_no_label && between.find_first_of(",;|(") == std::string_view::npos && names_loss(metric.label);
}

/// Takes counters without a name. Two in a row, as in `[3/25][100/1583]`, are an epoch and a step.
class UnnamedCounters {
 public:
  void add(const PrintedNumber& number, bool follows_last, bool follows_epoch) {
    const Counter counter = {.counts = Counts::unnamed_steps,
                             .text = number.text,
                             .value = number.value,
                             .total = number.total,
                             .is_of_bar = has_clock_of_bar(number)};
    if (last_ && !follows_last && last_->total > 0 && number.total == 0) return;
    before_ = follows_last ? last_ : std::nullopt;
    last_ = counter;
    follows_epoch_ = follows_epoch;
  }

  void complete(PrintedLine& line) const {
    // A progress bar before a row of Hugging Face's may be the evaluation's, or lag behind.
    if (!last_ || (line.part_of_epoch && last_->is_of_bar)) return;
    if (line.step) {
      line.has_further_count = line.epoch && last_->total > 0;
      if (!line.epoch && last_->total > 0 && last_->text.data() < line.step->text.data()) line.epoch = last_;
    } else if (!line.epoch || follows_epoch_ || last_->total > 0) {
      line.step = last_;
      if (!line.epoch) line.epoch = before_;
    }
  }

 private:
  std::optional<Counter> last_, before_;
  bool follows_epoch_ = false;
};

}  // namespace

Counts counter_named(std::string_view word) {
  const size_t mark =
      std::ranges::find_if(word, [](char letter) { return letter == '_' || letter == '/'; }) - word.begin();
  if (mark < word.size()) {
    const std::string_view first = word.substr(0, mark), rest = word.substr(mark + 1);
    if (is_any_word(word, "num_updates", "total_timesteps")) return Counts::global_steps;
    if (is_any_word(word, "total_step", "total_iter", "total_it")) return Counts::steps;  // their plurals are settings
    if (is_any_word(rest, "num", "idx", "id") ||
        (word[mark] == '/' && (rest.starts_with("total") || rest.starts_with("max"))))
      return counter_named(first);
    if (is_word(first, "global")) return counter_named(rest) == Counts::steps ? Counts::global_steps : Counts::nothing;
    const bool qualifies = split_named(first) != Split::none || is_any_word(first, "trainer", "current", "cur");
    return qualifies ? counter_named(rest) : Counts::nothing;
  }
  if (is_any_word(word, "step", "steps", "iter", "iters", "iteration", "iterations", "itr", "update", "updates")) {
    return Counts::steps;
  }
  if (is_any_word(word, "batch", "minibatch", "mini-batch", "it")) return Counts::batches;
  return is_any_word(word, "epoch", "epochs", "ep", "episode", "round") ? Counts::epochs : Counts::nothing;
}

void read_printed_line(std::string_view text, Decimal decimal, std::vector<PrintedNumber>& numbers, PrintedLine& line) {
  line.step = line.epoch = std::nullopt;
  line.count = line.part_of_epoch = std::nullopt;
  line.metrics.clear();
  line.has_further_count = false;
  line.split = find_numbers(text, decimal, numbers);
  const char* const beginning = trimmed(text).data();
  UnnamedCounters unnamed;
  std::string_view split;    // of a counter's label, which holds for the rest of the line
  std::string_view subject;  // the `Loss` of `Loss at step 10: 2.3`
  bool was_unnamed = false;
  for (PrintedNumber& number : numbers) {
    if (!line.metrics.empty() && line.metrics.back().text.data() == (&number - 1)->text.data() &&
        is_part_of_name(line.metrics.back(), number)) {
      const PrintedNumber& name = line.metrics.back();
      number.label = {name.label.begin(), name.after.begin()};
      if (name.bracket == '[' && name.after.starts_with(']'))
        number.label = {name.label.begin(), name.after.begin() + 1};
      number.own_split = name.own_split;
      number.split = name.split;
      line.metrics.back() = number;
      continue;
    }
    const bool begins_line = (number.label.empty() ? number.text : number.label).data() == beginning;
    const Counter counter = counter_of(number, begins_line);
    const bool follows_unnamed = std::exchange(was_unnamed, false) && number.follows_number;
    if (is_count(counter, number)) {
      std::optional<Counter>& slot = counter.counts == Counts::epochs ? line.epoch : line.step;
      if (!slot || std::pair(counter.counts, is_plural(counter)) < std::pair(slot->counts, is_plural(*slot)))
        slot = counter;
      const bool has_subject = is_any_word(last_word(counter.heading), "at", "after", "for", "in", "on");
      if (has_subject) subject = without_last_word(counter.heading);
      if (!number.own_split.empty()) split = number.own_split;
      // `val_step 10`
      if (const size_t mark = counter.word.find_first_of("_/");
          mark != std::string_view::npos && line.metrics.empty() &&
          split_named(counter.word.substr(0, mark)) == Split::held_out)
        split = counter.word.substr(0, mark);
    } else if (counter.counts == Counts::epochs) {
      line.part_of_epoch = counter.value;
    } else if (stands_as_counter(number, begins_line, follows_unnamed && number.bracket != '(', line)) {
      unnamed.add(number, follows_unnamed, line.epoch.has_value());
      was_unnamed = true;
      if (!number.own_split.empty()) split = number.own_split;
    } else {
      if (number.label.empty() && !subject.empty()) number.label = subject;
      subject = {};
      if (number.label.empty() && number.is_whole && number.unit.empty() && line.metrics.empty())
        line.count = number.value;
      if (number.label.empty() || is_source_line(number.label)) continue;
      if (!split.empty() && (number.split.empty() || number.split.data() < split.data())) number.split = split;
      line.metrics.push_back(number);
    }
  }
  if (line.split.empty()) line.split = split;
  unnamed.complete(line);
}

}  // namespace abrupt::logs
