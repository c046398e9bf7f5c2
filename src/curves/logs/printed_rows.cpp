#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>

#include "curves/logs/counters.hpp"
#include "curves/logs/keys.hpp"
#include "curves/logs/printed_tables.hpp"
#include "curves/logs/rows.hpp"

namespace abrupt::logs {
namespace {

/// `2.3/2.5`, `[2.3, 2.5]` and `acc, loss: 0.5, 2.3` have two values, of which the label does not say which is meant.
bool has_further_value(const PrintedNumber& number) {
  if (number.total != 0) return !number.is_whole;
  if (!number.after.starts_with(',')) return false;
  if (number.bracket == '[' && number.text.data()[-1] == '[') return true;
  if (!number.follows_label) return false;
  std::string_view next = trimmed(number.after.substr(1));
  return take_number(next, Decimal::point) && (trimmed(next).empty() || next.starts_with(','));
}

bool has_own_split(const PrintedNumber& number) { return !number.own_split.empty(); }

/// Takes the text up to the end of a progress bar, `[00:01<00:09, 9.5it/s]`, or else all of it. A bar that was copied
/// from a terminal has all its states in one line.
std::string_view take_bar_state(std::string_view& text) {
  size_t end = std::string_view::npos;
  for (size_t sign = text.find('<', 3); sign != std::string_view::npos && end == std::string_view::npos;
       sign = text.find('<', sign + 1)) {
    if (text[sign - 3] == ':') end = text.find(']', sign);
  }
  const std::string_view state = text.substr(0, end == std::string_view::npos ? end : end + 1);
  text.remove_prefix(state.size());
  return state;
}

/// Turns printed lines into rows. A line takes what it lacks from the lines above: its epoch, its step and its split.
class PrintedReader {
 public:
  PrintedReader(const LogOptions& options, const VisitRow& visit)
      : options_(options), metric_(plain_spelling(options.metric)), visit_(visit) {}

  void read(std::string_view text, int64_t line_number) {
    row_.line = line_number;
    while (!text.empty()) {
      // Some bars are followed by their metrics, and by no further bar. After one with a loss comes another line.
      std::string_view rest = text;
      const std::string_view state = take_bar_state(rest);
      const bool has_more = rest.find('<') != std::string_view::npos || (!rest.empty() && names_loss(state));
      read_state(has_more ? state : text);
      text = has_more ? rest : std::string_view();
    }
  }

 private:
  void read_state(std::string_view text) {
    read_printed_line(text, options_.decimal, numbers_, line_);
    if (!has_begun_ && has_only_settings()) return;
    has_parts_of_epochs_ |= line_.part_of_epoch.has_value();
    if (has_parts_of_epochs_) line_.epoch = epoch_ = std::nullopt;
    const bool has_bare_step = line_.step && line_.step->counts == Counts::unnamed_steps;
    if (has_bare_step && is_running_mean(text)) return;
    const bool has_metric =
        std::ranges::any_of(line_.metrics, [&](const auto& number) { return is_wanted(number.label); });
    const bool has_named_counter = (line_.step && !has_bare_step) || (line_.epoch && !line_.epoch->word.empty());
    const bool has_fraction = std::ranges::any_of(line_.metrics, [](const auto& number) { return !number.is_whole; });
    has_begun_ |= has_metric || ((line_.step || line_.epoch) && has_fraction);
    const std::string_view split = split_from_above(has_metric);
    if (has_begun_ && !line_.metrics.empty()) visit_row(split);
    if (has_metric || has_named_counter) keep_counters(has_metric, split);
  }

  /// As in `epochs=100, loss=1, lr=0.1`: it counts nothing, and its loss, if it has one, is a choice.
  bool has_only_settings() const {
    const auto counts = [](const std::optional<Counter>& counter) { return counter && !is_plural(*counter); };
    const auto is_measured = [&](const PrintedNumber& number) {
      return (!number.is_whole || number.is_ambiguous) && is_wanted(number.label);
    };
    return !counts(line_.step) && !counts(line_.epoch) && std::ranges::none_of(line_.metrics, is_measured);
  }

  /// Keras's bar shows the mean of the epoch so far, which would fall in a stair at each new epoch.
  bool is_running_mean(std::string_view text) const {
    if (!epoch_ || epoch_->total == 1 || !line_.step || line_.step->value == line_.step->total) return false;
    return text.find(" - ETA: ") != std::string_view::npos || text.find("s/step - ") != std::string_view::npos;
  }

  bool is_wanted(std::string_view label) const {
    return names_loss(label) || (metric_ != "loss" && metric_.ends_with(plain_spelling(label)));
  }

  /// After a line such as `Validating...`, the next row is of that split, and so are rows that count batches anew.
  std::string_view split_from_above(bool has_metric) {
    if (!has_metric) {
      if (!line_.split.empty() && line_.metrics.empty() && (step_ || epoch_) && has_begun_) {
        heading_ = split_named(line_.split) == Split::held_out ? line_.split : "";
        is_heading_used_ = false;
      } else if (is_new_epoch() || std::ranges::any_of(line_.metrics, has_own_split)) {
        heading_.clear();
      }
      return {};
    }
    const bool counts_anew = line_.step && step_ && line_.step->value < step_->value && !is_new_epoch();
    const auto value_of = [](const std::optional<Counter>& counter) { return counter ? counter->value : -1; };
    const std::pair counters(value_of(line_.epoch), value_of(line_.step));
    const bool has_no_news = std::exchange(last_counters_, counters) == counters || (!line_.step && !line_.epoch);
    const bool is_first = !std::exchange(is_heading_used_, true) && has_no_news;
    if (!counts_anew && !is_first) heading_.clear();
    return heading_;
  }

  bool is_new_epoch() const { return line_.epoch && (!epoch_ || epoch_->value != line_.epoch->value); }

  void keep_counters(bool has_metric, std::string_view split) {
    const auto keep = [&](const std::optional<Counter>& counter, std::optional<Counter>& kept) {
      // Without a metric beside it, `epochs: 100` is a setting.
      if (counter && (has_metric || !is_plural(*counter))) kept = {.value = counter->value, .total = counter->total};
    };
    keep(line_.epoch, epoch_);
    has_counter_of_row_ |= has_metric && (line_.step || line_.epoch);
    const bool is_held_out = split_named(line_.split.empty() ? split : line_.split) == Split::held_out;
    if (line_.step && (!is_held_out || !step_ || line_.step->value > step_->value)) keep(line_.step, step_);
  }

  /// If a metric was printed before any counter was, a counter on a line of its own may be below its metrics.
  bool may_precede_its_step() {
    const auto metric =
        std::ranges::find_if(line_.metrics, [&](const auto& number) { return is_wanted(number.label); });
    if (metric == line_.metrics.end()) return false;
    if (!step_ && !epoch_ && early_labels_.size() < 100) early_labels_.emplace(metric->label);
    return !has_counter_of_row_ && early_labels_.contains(metric->label);
  }

  void visit_row(std::string_view split) {
    const bool has_counter = line_.step || line_.epoch;
    const bool inherits = has_counter || !may_precede_its_step();
    const std::optional<Counter> step = has_counter || line_.part_of_epoch || !inherits ? line_.step : step_;
    const std::optional<Counter> epoch = line_.epoch || !inherits ? line_.epoch : epoch_;
    row_.entries.clear();
    if (!line_.step && line_.part_of_epoch) {
      row_.entries.push_back({"epochs done", *line_.part_of_epoch});
    } else if (!line_.step && line_.count) {
      row_.entries.push_back({"count", *line_.count});
    }
    name_metrics(split);
    if (step)
      row_.entries.push_back(
          {step->word == options_.step_key && !step->word.empty() ? step->word : "step", step->value, step->text});
    if (epoch) row_.entries.push_back({"epoch", epoch->value});
    row_.epoch_length = step ? step->total : 0;
    row_.step_above = step_ ? step_->value : 0;
    row_.kind = has_counter ? kind_of_line(epoch) : "other ";
    visit_(row_);
  }

  /// Words that each end in a space, so that a metric's name can follow.
  std::string_view kind_of_line(const std::optional<Counter>& epoch) {
    kind_.clear();
    const auto add = [&](std::string_view words) {
      if (!words.empty()) (kind_ += words) += ' ';
    };
    // A split's word may say more than its split, as `train_inner` does beside `train`.
    if (const size_t mark = line_.split.find('_'); mark != std::string_view::npos) add(line_.split.substr(mark + 1));
    if (line_.epoch) {
      add(line_.epoch->heading);
      add("epoch");
    }
    if (!line_.step) return kind_;
    const Counter& step = *line_.step;
    if (line_.has_further_count) add("batch");
    add(step.heading);
    add(step.counts == Counts::unnamed_steps ? "count" : "step");
    if (step.counts != Counts::unnamed_steps) return kind_;
    // Two counts without names, such as of the training's batches and the evaluation's, differ by their totals.
    if (epoch && epoch->value != first_count_.first) first_count_ = {epoch->value, step.total};
    if (step.is_of_bar || (epoch && step.total != first_count_.second))
      add("to " + std::to_string(std::llround(step.total)));
    return kind_;
  }

  /// A metric's name is its label, after the split that holds for it.
  void name_metrics(std::string_view split_of_line) {
    const std::vector<PrintedNumber>& metrics = line_.metrics;
    names_.resize(std::max(names_.size(), metrics.size()));
    std::string_view carried;  // by `val` in `val loss 0.5 acc 0.9`
    for (size_t index = 0; index < metrics.size(); ++index) {
      const PrintedNumber& metric = metrics[index];
      if (has_own_split(metric)) carried = metric.own_split;
      std::string_view split = metric.split.empty() ? split_of_line : metric.split;
      if (split.empty() && ends_line(line_.split)) split = line_.split;
      if (!carried.empty() && (names_loss(metric.label) || is_repeated(metric.label))) split = carried;
      std::string& name = names_[index];
      name.clear();
      if (!split.empty() && !mentions_split(metric.label))
        name = plain_spelling(split.substr(0, split.find('_'))) + ' ';
      name += metric.label;
    }
    for (size_t index = 0; index < metrics.size(); ++index) {
      number_if_repeated(index);
      const PrintedNumber& metric = metrics[index];
      const bool is_unclear = metric.is_ambiguous || has_further_value(metric);
      const bool is_step = names_[index] == options_.step_key;
      row_.entries.push_back(is_unclear && !is_step ? Entry{names_[index], no_value, with_continuation(metric), true}
                                                    : Entry{names_[index], metric.value, metric.text});
    }
  }

  /// Whether the word is the last of a line, after a sign: `loss 2.3 (val)` or `loss=2.3, phase=val`.
  bool ends_line(std::string_view word) const {
    const std::string_view after = line_.metrics.back().after;
    if (word.empty() || word.data() <= after.data()) return false;
    const size_t place = word.data() - after.data();
    return after[place - 1] != ' ' && after.find_first_not_of(")]}\"' ", place + word.size()) == std::string_view::npos;
  }

  /// Of `2,31` or `2.3, 2.5`, the number that was found is only the part before the comma.
  static std::string_view with_continuation(const PrintedNumber& number) {
    const bool goes_on = number.unit.empty() && number.after.starts_with(',');
    const size_t more = goes_on ? std::min(number.after.find_first_not_of("0123456789. ", 1), number.after.size()) : 0;
    const std::string_view text = trimmed({number.text.data(), number.text.size() + more});
    return text.ends_with(',') ? number.text : text;
  }

  bool is_repeated(std::string_view label) const {
    const auto ends_so = [&](const PrintedNumber& other) { return other.label.ends_with(label); };
    return std::ranges::count_if(line_.metrics, ends_so) > 1;
  }

  /// Metrics of one line with one name become `loss 1` and `loss 2`.
  void number_if_repeated(size_t index) {
    int count = 1;
    for (size_t other = index + 1; other < line_.metrics.size(); ++other) {
      if (names_[other] == names_[index]) names_[other] += ' ' + std::to_string(++count);
    }
    if (count > 1) names_[index] += " 1";
  }

  const LogOptions& options_;
  std::string metric_;
  const VisitRow& visit_;
  PrintedLine line_;
  std::vector<PrintedNumber> numbers_;
  std::optional<Counter> step_, epoch_;  ///< the last that were printed, without their words
  std::string heading_;                  ///< the split that a line above announced
  bool is_heading_used_ = false;
  std::pair<double, double> last_counters_;          ///< the epoch and step in the last line with the metric
  std::pair<double, double> first_count_ = {-1, 0};  ///< the epoch and total of the first `10/100` in the latest epoch
  std::set<std::string, std::less<>> early_labels_;  ///< of metrics that came before any counter
  bool has_counter_of_row_ = false;                  ///< a line has had both a counter and a metric
  bool has_begun_ = false;                           ///< before training does, numbers are settings
  bool has_parts_of_epochs_ = false;
  Row row_;
  std::vector<std::string> names_;
  std::string kind_;
};

}  // namespace

size_t count_printed_rows(std::string_view text, const LogOptions& options) {
  size_t count = 0;
  const VisitRow visit = [&](const Row& /*row*/) { ++count; };
  PrintedReader reader(options, visit);
  std::string buffer;
  while (!text.empty()) reader.read(without_escapes(take_line(text), buffer), 0);
  return count;
}

void read_printed_rows(Lines& lines, const LogOptions& options, const VisitRow& visit) {
  PrintedReader reader(options, visit);
  PrintedTables tables;
  std::string buffer;
  while (const auto line = lines.next()) reader.read(tables.labelled(without_escapes(*line, buffer)), lines.number());
  reader.read(tables.labelled(""), lines.number());  // which ends a box
}

}  // namespace abrupt::logs
