#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace abrupt::ops::cpu {

/// The threads that share a piece of work. Who does what depends only on their number, so results repeat bit for bit.
struct ThreadGroup {
  int64_t size = 1;

  /// As many of LibTorch's threads as that many multiply-adds of a product are worth waking.
  static ThreadGroup for_work(int64_t operations);
  /// The same for a pass over that many floats in memory.
  static ThreadGroup for_entries(int64_t entries) { return for_work(64 * entries); }

  /// Whether dealing out this many equal items leaves the members little idle time.
  bool kept_busy_by(int64_t items) const;

  /// Calls `body(member)` for each member, side by side, with denormals flushed to zero.
  void run(c10::function_ref<void(int64_t)> body) const;

  /// Deals [0, total) out in multiples of `unit`, and calls `body(first, count)` for each share that is not empty.
  void split(int64_t total, int64_t unit, c10::function_ref<void(int64_t, int64_t)> body) const;
};

/// Calls `body(item, threads)` for equal items that take `operations` in all: side by side, each with a thread group of
/// one, and those left over in turn, with the whole group.
void each_item(int64_t items, int64_t operations, c10::function_ref<void(int64_t, ThreadGroup)> body);

struct Share {
  int64_t first;
  int64_t count;
};

/// One of `parts` nearly equal shares of [0, total), each starting on a multiple of `unit`.
Share share(int64_t total, int64_t parts, int64_t part, int64_t unit = 1);

}  // namespace abrupt::ops::cpu
