#include "abrupt/core/random.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

namespace abrupt {
namespace {

using Wide = __uint128_t;

uint64_t high(Wide value) { return static_cast<uint64_t>(value >> 64); }
uint64_t low(Wide value) { return static_cast<uint64_t>(value); }

uint64_t fnv1a(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

/// Philox4x64-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
std::array<uint64_t, 4> philox(std::array<uint64_t, 4> words, std::array<uint64_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const Wide first = Wide{0xD2E7470EE14C6C93} * words[0];
    const Wide second = Wide{0xCA5A826395121157} * words[2];
    words = {high(second) ^ words[1] ^ key[0], low(second), high(first) ^ words[3] ^ key[1], low(first)};
    key = {key[0] + 0x9E3779B97F4A7C15, key[1] + 0xBB67AE8584CAA73B};
  }
  return words;
}

}  // namespace

Random::Random(uint64_t seed, std::string_view stream, uint64_t step, uint64_t example)
    : key_{seed, fnv1a(stream)}, counter_{0, 0, example, step} {}

uint64_t Random::bits() {
  if (used_ == block_.size()) {
    ++counter_[0];  // before its use, as in numpy.random.Philox
    block_ = philox(counter_, key_);
    used_ = 0;
  }
  return block_[used_++];
}

// 52 random bits, centred in their interval, so that the result is never 0 or 1.
double Random::uniform() { return (static_cast<double>(bits() >> 12) + 0.5) * 0x1p-52; }

double Random::normal() {  // the Box–Muller transform
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

int64_t Random::below(int64_t count) { return static_cast<int64_t>(high(Wide{bits()} * static_cast<uint64_t>(count))); }

std::vector<int64_t> Random::permutation(int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  // Not std::shuffle, whose result differs between standard libraries.
  for (int64_t last = count - 1; last > 0; --last) std::swap(order[last], order[below(last + 1)]);
  return order;
}

}  // namespace abrupt
