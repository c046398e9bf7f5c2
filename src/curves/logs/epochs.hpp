#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace abrupt::logs {

/// Counts the steps of one curve through its epochs. A step that goes back while the epoch rises is counted anew in
/// each epoch, so the steps of the log's earlier epochs are added to it.
class Epochs {
 public:
  /// The step of the next row since the log's first epoch. `length` is the steps of an epoch, or 0 if the log does not
  /// say. A row before the first that names an epoch has none.
  double step_through(std::optional<double> epoch, double step, double length);
  /// Before `step_through`. A summary such as `Epoch 1, Steps: 839` may show that an epoch went on after its last row.
  void note_step_of_other_line(double step) { other_step_ = step; }

  /// Whether the log has one row an epoch, so that the epoch is its better clock.
  bool has_one_row_each() const { return has_one_step_ && !offsets_.empty(); }
  /// Of a log that has one row each, the epoch of a step that `step_through` gave.
  int64_t epoch_at(int64_t step) const;
  /// Whether steps were added although the epochs are in no order, which gives wrong steps.
  bool is_in_no_order() const { return resets_ > 0 && falls_ > 2 && falls_ > rows_ / 12; }
  /// Whether each row is a whole epoch with its own number of steps, as an episode is, or a sample of a longer epoch.
  bool has_unknown_lengths() const { return epochs_ + 1 == rows_ && resets_ > 0 && !has_one_step_ && length_ == 0; }
  /// Of such a log, the epoch of the row with this index, or nothing if the epochs are not evenly spaced.
  std::optional<int64_t> epoch_of_row(int64_t row) const;

 private:
  struct Offset {
    double epoch, steps;
  };

  void begin_epoch(double epoch, double step);

  std::vector<Offset> offsets_;  ///< of the epochs at whose beginning the step went back
  std::optional<double> epoch_;
  double first_epoch_ = 0;
  double spacing_ = 0;  ///< between the epochs of the log, or 0 if that varies
  double first_step_ = 0, last_step_ = 0, other_step_ = 0;
  double lowest_ = 0, highest_ = 0;  ///< steps of this epoch
  double length_ = 0;                ///< as the log says
  double stride_ = 0;                ///< between the first two rows of an epoch
  bool counts_from_zero_ = false, has_one_step_ = true;
  int64_t rows_ = 0, epochs_ = 0, resets_ = 0, falls_ = 0;
};

}  // namespace abrupt::logs
