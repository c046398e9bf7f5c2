#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "curves/logs/printed_numbers.hpp"

namespace abrupt::logs {

/// What a word counts. Of several steps in one line, the one that comes first in this list is the row's.
enum class Counts { global_steps, steps, batches, unnamed_steps, epochs, nothing };

Counts counter_named(std::string_view word);

struct Counter {
  Counts counts = Counts::nothing;
  std::string_view word{};     ///< such as `iter`. Empty for a bare `[10/100]`
  std::string_view heading{};  ///< the words before that one, such as `Generator`
  std::string_view text{};
  double value = 0;
  double total = 0;
  bool is_of_bar = false;  ///< a progress bar's clock follows it
};

/// `epochs` and `steps` are often settings.
inline bool is_plural(const Counter& counter) { return counter.word.size() > 1 && counter.word.ends_with('s'); }

/// A printed line's numbers, sorted into counters and metrics.
struct PrintedLine {
  std::optional<Counter> step, epoch;
  std::vector<PrintedNumber> metrics;   ///< each has a label
  std::optional<double> count;          ///< a whole number without a label that may be the step, as in `#10 loss 2.3`
  std::string_view split;               ///< the last word outside of the metrics' labels that names one
  bool has_further_count = false;       ///< a bare `10/100` beside a step with a name
  std::optional<double> part_of_epoch;  ///< as in `epoch 0.25`. It is a counter only if it is always whole
};

/// Replaces the counters and metrics of `line` by those of `text`. `numbers` is room to work in.
void read_printed_line(std::string_view text, Decimal decimal, std::vector<PrintedNumber>& numbers, PrintedLine& line);

}  // namespace abrupt::logs
