#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace abrupt {

/// The random numbers of one (seed, stream, step, example), from the counter-based generator Philox4x64-10.
/// They are part of the stored format: a run's batches and first weights are drawn again, never saved.
class Random {
 public:
  Random(uint64_t seed, std::string_view stream, uint64_t step = 0, uint64_t example = 0);

  uint64_t bits();
  /// Uniform on (0, 1), both ends excluded.
  double uniform();
  /// Mean 0, deviation 1.
  double normal();
  /// Uniform on 0 … count − 1.
  int64_t below(int64_t count);
  /// 0 … count − 1 in random order.
  std::vector<int64_t> permutation(int64_t count);

 private:
  std::array<uint64_t, 2> key_;
  std::array<uint64_t, 4> counter_;
  std::array<uint64_t, 4> block_{};
  size_t used_ = block_.size();
};

}  // namespace abrupt
