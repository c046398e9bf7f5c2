#pragma once

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "curves/logs/epochs.hpp"
#include "curves/logs/keys.hpp"
#include "curves/logs/rows.hpp"
#include "curves/logs/series.hpp"

namespace abrupt::logs {

/// A name in a log. Of a printed log, a metric's name in one kind of line.
struct Key {
  std::string name;
  std::string kind{};
  Role role{};
  int64_t points = 0;
  double first_value = 0;
  bool varies = false;
  bool is_kept = false;   ///< its points are gathered, thinly unless it `is_whole`
  bool is_whole = false;  ///< it may turn out to be the metric that was asked for
  std::string fault{};    ///< the first, which matters only if this turns out to be the metric
};

/// A row, and the key of each of its entries.
struct KeyedRow {
  const Row& row;
  std::span<Key* const> keys;
};

inline bool is_given(const Entry& entry) { return entry.is_text || std::isfinite(entry.number); }
/// Whether the log says NaN or infinity, which a blank or `null` does not.
bool is_not_finite(const Entry& entry);
std::string as_written(const Entry& entry);

/// One metric of one run, and the clock that gives its points their steps.
class Track {
 public:
  /// Adds the row's entry at `index`. Returns what is wrong with the row, if anything.
  std::string add(const KeyedRow& keyed, size_t index, const LogOptions& options);
  /// Notes a row in which the metric is NaN or infinite.
  void add_not_finite(const KeyedRow& keyed);

  /// After the last row, why the points' steps cannot be told, or nothing if they can.
  std::string why_no_steps() const;
  /// After the last row, gives the points the steps of their best clock.
  void settle_steps();
  /// The name of the step, or empty if the rows are numbered.
  const std::string& clock() const { return clock_; }
  int64_t rows() const { return rows_; }
  bool is_never_finite() const { return rows_ == 0 && not_finite_ > 0; }
  /// If the metric has stopped being finite for good, how many steps after its last point it did. Otherwise 0.
  int64_t steps_to_divergence() const;

  Series series;

 private:
  /// A key whose whole numbers may be the step under an unusual name.
  struct Rising {
    const Key* key;
    double last, lowest;
    int64_t rises = 0, resets = 0;
  };

  double step_through_epochs(const KeyedRow& keyed, double step);
  /// Whether the first number of the printed rows has risen in each, so that it is their step if no other may be.
  bool first_key_rises() const;
  std::string number_row(const KeyedRow& keyed, size_t index, const LogOptions& options);
  void follow_rising_keys(const KeyedRow& keyed, size_t index, const LogOptions& options);
  /// Whether the rows have no step, or one that does not tell them apart.
  bool is_numbered() const;
  void add_point(const Key& key, double step, double value);

  const Key* step_key_ = nullptr;
  std::string clock_;
  Epochs epochs_;
  int64_t rows_ = 0;
  int64_t moves_ = 0;  ///< rows with another step than the row before
  double last_step_ = 0;
  bool is_printed_ = false;
  std::vector<Rising> rising_;      ///< those that have fallen only to begin again
  const Key* first_key_ = nullptr;  ///< of a printed row's first number
  int64_t not_finite_ = 0;          ///< rows since the last point
  int64_t most_not_finite_ = 0;     ///< between two points
  double first_not_finite_ = 0;     ///< the step of the first row since the last point
};

}  // namespace abrupt::logs
