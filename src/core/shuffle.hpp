#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "abrupt/core/random.hpp"

namespace abrupt {

/// A random order of 0 … count − 1 in which any place is found in constant time, so that a batch costs the same
/// however large its training set is. It is part of the stored format.
class Shuffle {
 public:
  Shuffle(Random random, int64_t count) : count_(count), half_bits_(static_cast<int>(std::bit_width(count_) + 1) / 2) {
    for (uint64_t& key : keys_) key = random.bits();
  }

  /// A Feistel network permutes the next power of four; what lands beyond the count goes through it again.
  int64_t operator[](int64_t place) const {
    const uint64_t half = (uint64_t{1} << half_bits_) - 1;
    auto value = static_cast<uint64_t>(place);
    do {
      for (const uint64_t key : keys_) {
        const uint64_t right = value & half;
        value = right << half_bits_ | ((value >> half_bits_) ^ (mix(right + key) & half));
      }
    } while (value >= count_);
    return static_cast<int64_t>(value);
  }

 private:
  /// SplitMix64's output function.
  static uint64_t mix(uint64_t word) {
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    return word ^ word >> 31;
  }

  uint64_t count_;
  int half_bits_;
  std::array<uint64_t, 8> keys_{};
};

}  // namespace abrupt
