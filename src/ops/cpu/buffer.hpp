#pragma once

#include <cstdint>
#include <memory>

#include "ops/cpu/kernels.hpp"

namespace abrupt::ops::cpu {

struct ReturnToPool {
  void operator()(void* data) const;
};

/// Uninitialised floats, aligned to a cache line. Their memory is reused, so a steady step asks the system for none.
using Buffer = std::unique_ptr<float[], ReturnToPool>;

Buffer allocate(int64_t floats);

/// What the pool holds, in use or idle: at most twice the most that was ever in use at once.
int64_t pooled_bytes();

inline int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
inline int64_t round_up(int64_t count, int64_t unit) { return divide_up(count, unit) * unit; }

/// Lays arrays out one after another, each on a cache line of its own. Without memory it only measures them.
class Arena {
 public:
  explicit Arena(float* memory = nullptr) : memory_(memory) {}

  float* floats(int64_t count) {
    float* start = memory_ != nullptr ? memory_ + size_ : nullptr;
    size_ += round_up(count, cache_line);
    return start;
  }

  /// Rows a large power of two apart would all fall in a few sets of the cache, so those get one line more.
  Matrix matrix(int64_t rows, int64_t columns) {
    int64_t stride = round_up(columns, cache_line);
    if (stride % (8 * cache_line) == 0) stride += cache_line;
    return {floats(rows * stride), rows, columns, stride};
  }

  int64_t size() const { return size_; }

 private:
  float* memory_;
  int64_t size_ = 0;
};

/// The floats that a `Layout` takes from the arena that it is made with.
template <class Layout, class... Arguments>
int64_t size_of(const Arguments&... arguments) {
  Arena arena;
  [[maybe_unused]] const Layout layout(arena, arguments...);
  return arena.size();
}

}  // namespace abrupt::ops::cpu
