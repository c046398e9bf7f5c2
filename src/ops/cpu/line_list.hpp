#pragma once

#include <algorithm>
#include <array>

#include "ops/cpu/buffer.hpp"

namespace abrupt::ops::cpu {

/// The cache lines of some matrices, for a product to fetch. It drops those that a product would have no time for.
class LineList {
 public:
  void add(const Matrix& view) {
    if (view.data == nullptr) return;
    const Matrix matrix = view.step == 1 ? view : view.transposed();
    for (int64_t row = 0; row < matrix.rows; ++row) {
      const int64_t count = std::min(divide_up(matrix.columns, cache_line), std::ssize(lines_) - size_);
      for (int64_t line = 0; line < count; ++line) lines_[size_ + line] = matrix.row(row) + line * cache_line;
      size_ += count;
    }
  }

  /// AMX spreads them over that many `steps`.
  Lookahead lookahead(int64_t steps = 1) const {
    return {.line = lines_.data(), .lines_end = lines_.data() + size_, .step = divide_up(size_, steps)};
  }

 private:
  std::array<const float*, 4096> lines_;
  int64_t size_ = 0;
};

}  // namespace abrupt::ops::cpu
