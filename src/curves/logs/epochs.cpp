#include "curves/logs/epochs.hpp"

#include <algorithm>
#include <cmath>

namespace abrupt::logs {

double Epochs::step_through(std::optional<double> epoch, double step, double length) {
  if (rows_++ == 0) {
    first_step_ = lowest_ = highest_ = step;
    first_epoch_ = epoch.value_or(0);
    epoch_ = epoch;
  } else if (epoch && epoch != epoch_) {
    begin_epoch(*epoch, step);
  } else if (last_step_ == lowest_ && step > last_step_) {
    stride_ = step - last_step_;
  }
  has_one_step_ &= step == first_step_;
  counts_from_zero_ |= step == 0;
  highest_ = std::max(highest_, step);
  last_step_ = step;
  length_ = length;
  return step + (offsets_.empty() ? 0 : offsets_.back().steps);
}

void Epochs::begin_epoch(double epoch, double step) {
  if (!epoch_) first_epoch_ = epoch - 1;
  const double passed = epoch - epoch_.value_or(first_epoch_);
  spacing_ = epochs_++ == 0 || passed == spacing_ ? passed : 0;
  if (passed < 0) {  // training went back to a checkpoint, or began again
    ++falls_;
    while (!offsets_.empty() && offsets_.back().epoch > epoch) offsets_.pop_back();
  } else if (step < last_step_ || (step == last_step_ && lowest_ == highest_) || resets_ >= 2) {
    ++resets_;
    // Evenly spaced rows keep their spacing, so rows at 10, 20 and 30 and then at 6 show an epoch of 34 steps.
    const bool keeps_spacing = stride_ > 0 && step <= stride_ && std::fmod(highest_ - lowest_, stride_) == 0;
    const double seen = highest_ + (keeps_spacing ? stride_ - step : counts_from_zero_ ? 1 : 0);
    const bool has_summary = other_step_ > highest_ && other_step_ < highest_ + stride_;
    const double length = length_ > 0 && length_ >= highest_ ? length_ : has_summary ? other_step_ : seen;
    offsets_.push_back({epoch, (offsets_.empty() ? 0 : offsets_.back().steps) + passed * length});
  }
  epoch_ = epoch;
  lowest_ = highest_ = step;
}

std::optional<int64_t> Epochs::epoch_of_row(int64_t row) const {
  if (spacing_ <= 0) return std::nullopt;
  return std::llround(first_epoch_ + spacing_ * static_cast<double>(row));
}

int64_t Epochs::epoch_at(int64_t step) const {
  const Offset& first = offsets_.front();
  const double length = first.steps / (first.epoch - first_epoch_);
  return std::llround(first_epoch_ + (static_cast<double>(step) - first_step_) / length);
}

}  // namespace abrupt::logs
