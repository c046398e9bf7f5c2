#include "curves/logs/track.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <utility>

#include "core/names.hpp"

namespace abrupt::logs {
namespace {

bool is_step(double number) { return number >= 0 && number <= largest_step && number == std::floor(number); }

const Key* step_key_of(const KeyedRow& keyed, const LogOptions& options) {
  const auto& [row, keys] = keyed;
  const Key* best = nullptr;
  for (size_t index = 0; index < keys.size(); ++index) {
    const Key* key = keys[index];
    if (options.step_key.empty() && !row.step_key.empty() && key->name == row.step_key) return key;
    if (is_given(row.entries[index]) && key->role.as_step < (best != nullptr ? best->role.as_step : Role::never)) {
      best = key;
    }
  }
  return best;
}

const Entry* entry_of(const KeyedRow& keyed, const Key* key) {
  const size_t place = std::ranges::find(keyed.keys, key) - keyed.keys.begin();
  return place < keyed.keys.size() && is_given(keyed.row.entries[place]) ? &keyed.row.entries[place] : nullptr;
}

std::optional<double> epoch_of(const KeyedRow& keyed) {
  for (size_t index = 0; index < keyed.keys.size(); ++index) {
    const double number = keyed.row.entries[index].number;
    if (keyed.keys[index]->role.is_epoch && is_step(std::floor(number))) return std::floor(number);
  }
  return std::nullopt;
}

}  // namespace

bool is_not_finite(const Entry& entry) {
  return std::isinf(entry.number) || is_any_word(trimmed(entry.text), "nan", "-nan", "inf", "-inf");
}

std::string as_written(const Entry& entry) {
  return entry.text.empty() ? detail::concat(std::setprecision(15), entry.number)
                            : std::string(trimmed(entry.text.substr(0, 200)));
}

std::string Track::add(const KeyedRow& keyed, size_t index, const LogOptions& options) {
  const Key& key = *keyed.keys[index];
  is_printed_ = !keyed.row.kind.empty();
  // A trainer may print one evaluation before its first step. That row's number, 0, is then its step.
  if (step_key_ == nullptr && rows_ <= (is_printed_ ? 1 : 0)) step_key_ = step_key_of(keyed, options);
  if (step_key_ == nullptr) return number_row(keyed, index, options);
  const Entry* const entry = entry_of(keyed, step_key_);
  if (entry != nullptr && is_step(entry->number)) {
    const double step = step_through_epochs(keyed, entry->number);
    if (!is_step(step)) return detail::concat("the steps add up to more than the limit of ", largest_step);
    if (is_printed_) follow_rising_keys(keyed, index, options);
    add_point(key, step, keyed.row.entries[index].number);
    return {};
  }
  if (!key.fault.empty()) return {};
  if (entry == nullptr) return detail::concat("the row has ", key.name, " but no ", step_key_->name);
  const std::string text = as_written(*entry);
  const bool may_have_thousands = text.size() > 4 && text.find_last_of(".,") == text.size() - 4;
  return detail::concat(step_key_->name, " is ", text, ", but a step must be a whole number from 0 to 2^52; ",
                        may_have_thousands ? "--decimal says which mark is the decimal one, and " : "",
                        "--step-key names another, or is none to number the rows");
}

double Track::step_through_epochs(const KeyedRow& keyed, double step) {
  epochs_.note_step_of_other_line(keyed.row.step_above);
  return epochs_.step_through(step_key_->role.is_epoch ? std::nullopt : epoch_of(keyed), step, keyed.row.epoch_length);
}

void Track::add_not_finite(const KeyedRow& keyed) {
  if (not_finite_++ > 0 || rows_ == 0) return;
  const Entry* const entry = entry_of(keyed, step_key_ != nullptr ? step_key_
                                             : first_key_rises()  ? first_key_
                                                                  : nullptr);
  first_not_finite_ = last_step_ + 1;
  if (entry == nullptr || !is_step(entry->number)) return;
  const double step = step_key_ != nullptr ? step_through_epochs(keyed, entry->number) : entry->number;
  if (is_step(step)) first_not_finite_ = step;
}

int64_t Track::steps_to_divergence() const {
  constexpr int64_t least_rows = 3;  // a closing row may have NaN for what it lacks, and so may a sparse metric's rows
  if (not_finite_ < least_rows || not_finite_ <= most_not_finite_) return 0;
  if (clock_.empty() || epochs_.has_unknown_lengths()) return 1;
  const auto first = static_cast<int64_t>(first_not_finite_), last = static_cast<int64_t>(last_step_);
  return std::max<int64_t>(
      0, epochs_.has_one_row_each() ? epochs_.epoch_at(first) - epochs_.epoch_at(last) : first - last);
}

std::string Track::number_row(const KeyedRow& keyed, size_t index, const LogOptions& options) {
  const auto& [row, keys] = keyed;
  if (!keys[index]->fault.empty()) return {};
  if (!options.step_key.empty() && options.step_key != "none") {
    std::vector<std::string_view> names;
    names.reserve(row.entries.size());
    for (const Entry& entry : row.entries) names.push_back(entry.key);
    return detail::concat("the row has ", keys[index]->name, " but no ", options.step_key,
                          "; name the step with --step-key, from: ", listing(names));
  }
  if (const Key* late = is_printed_ ? nullptr : step_key_of(keyed, options)) {
    return detail::concat("the row has ", late->name, ", but the rows of ", keys[index]->name, " before it have none");
  }
  follow_rising_keys(keyed, index, options);
  if (rows_ == 0 && is_printed_ && !rising_.empty() && rising_.front().key == keys.front()) first_key_ = keys.front();
  const bool has_first = !rising_.empty() && rising_.front().key == first_key_;
  add_point(*keys[index], has_first ? rising_.front().last : static_cast<double>(rows_), row.entries[index].number);
  return {};
}

bool Track::first_key_rises() const {
  return !rising_.empty() && rising_.front().key == first_key_ && rising_.front().rises + 1 == rows_;
}

void Track::follow_rising_keys(const KeyedRow& keyed, size_t index, const LogOptions& options) {
  const auto& [row, keys] = keyed;
  std::erase_if(rising_, [&](Rising& rising) {
    const Entry* const entry = entry_of(keyed, rising.key);
    if (entry == nullptr || !is_step(entry->number)) return true;
    const double last = std::exchange(rising.last, entry->number);
    rising.rises += entry->number > last ? 1 : 0;
    if (entry->number >= last) return false;
    ++rising.resets;
    return entry->number > std::exchange(rising.lowest, entry->number);
  });
  for (size_t other = 0; rows_ == 0 && options.step_key.empty() && other < keys.size(); ++other) {
    const double number = row.entries[other].number;
    const bool has_decimals = is_printed_ && row.entries[other].text.find_first_of(".e") != std::string_view::npos;
    if (other != index && keys[other]->role.as_metric == Fit::some_metric && is_step(number) && !has_decimals &&
        !names_resource(keys[other]->name)) {
      rising_.push_back({keys[other], number, number});
    }
  }
}

void Track::add_point(const Key& key, double step, double value) {
  if (rows_ == 0) not_finite_ = 0;  // rows before the first point are no gap
  moves_ += rows_++ > 0 && step != last_step_ ? 1 : 0;
  last_step_ = step;
  most_not_finite_ = std::max(most_not_finite_, std::exchange(not_finite_, 0));
  const Point point = {static_cast<int64_t>(step), value};
  if (key.is_whole) {
    series.add(point);
  } else {
    series.add_thinly(point);
  }
}

std::string Track::why_no_steps() const {
  if (epochs_.is_in_no_order()) {
    return "the step begins again in each epoch, but the epochs are in no order; sort the rows by epoch and step";
  }
  if (epochs_.has_unknown_lengths() && !epochs_.epoch_of_row(0)) {
    return "each epoch has one row, so the rows do not show how long an epoch is; name the column of epochs with "
           "--step-key";
  }
  if (!is_numbered()) return {};
  std::vector<std::string_view> names;
  for (const Rising& rising : rising_) {
    if (2 * rising.rises + 1 >= rows_ && rising.rises >= 2 * rising.resets) names.push_back(rising.key->name);
  }
  if (names.empty() || (names.size() == 1 && first_key_rises())) return {};
  return "the rows have no step by a usual name; name it with --step-key, from: " + listing(names) +
         ". --step-key none numbers the rows";
}

bool Track::is_numbered() const {
  constexpr int64_t least_rows_an_epoch = 4;  // fewer may be of as many curves
  if (step_key_ == nullptr || (moves_ == 0 && rows_ > (step_key_->role.is_epoch ? 1 : 2))) return true;
  return is_printed_ && step_key_->role.is_epoch && rows_ >= least_rows_an_epoch * (moves_ + 1);
}

void Track::settle_steps() {
  if (step_key_ == nullptr && first_key_rises()) step_key_ = first_key_;
  if (is_numbered() || epochs_.has_unknown_lengths()) {
    if (!is_numbered()) clock_ = "epoch";
    const std::span<Point> points = series.points();
    for (size_t index = 0; index < points.size(); ++index) {  // which may have been thinned
      const int64_t row = static_cast<int64_t>(index) * rows_ / std::ssize(points);
      points[index].step = clock_.empty() ? row : epochs_.epoch_of_row(row).value_or(row);
    }
  } else if (epochs_.has_one_row_each()) {
    for (Point& point : series.points()) point.step = epochs_.epoch_at(point.step);
    clock_ = "epoch";
  } else {
    clock_ = step_key_->name;
  }
}

}  // namespace abrupt::logs
