#include "abrupt/core/random.hpp"

#include <gtest/gtest.h>

#include <set>

#include "core/shuffle.hpp"

namespace abrupt {
namespace {

// Stored runs depend on the numbers in this file. They come from numpy.random.Philox, and from Python built on it.

TEST(Random, GivesTheBitsOfNumPysPhilox) {
  Random random(0xFFFFFFFFFFFFFFFE, "batch", 7, 3);
  for (const uint64_t expected :
       {0x993C5156BE99F838UL, 0x411A41937DC66C5FUL, 0xD604B6B5B88F124FUL, 0xB837CFC0AB2EE070UL, 0xD92BE4271353B4B3UL}) {
    EXPECT_EQ(random.bits(), expected);
  }
}

TEST(Random, PermutationsAndShufflesKeepTheirStoredOrder) {
  EXPECT_EQ(Random(1, "pairs").permutation(6), (std::vector<int64_t>{0, 1, 3, 5, 4, 2}));
  const Shuffle shuffle(Random(1, "epoch"), 10);
  const std::vector<int64_t> expected = {0, 2, 7, 8, 3, 4, 1, 5, 6, 9};
  for (int64_t place = 0; place < 10; ++place) EXPECT_EQ(shuffle[place], expected[place]);
}

TEST(Random, NeighbouringSeedsStepsAndStreamsShareNothing) {
  std::set<uint64_t> seen;
  for (const uint64_t seed : {0UL, 1UL, 1UL << 32, 1UL << 63}) {
    for (const char* stream : {"batch", "split/held_out"}) {
      for (uint64_t place = 0; place < 9; ++place) seen.insert(Random(seed, stream, place / 3, place % 3).bits());
    }
  }
  EXPECT_EQ(seen.size(), 4 * 2 * 9);
}

TEST(Shuffle, VisitsEveryIndexOnce) {
  for (const int64_t count : {1, 2, 3, 16, 17, 1000}) {
    const Shuffle shuffle(Random(count, "epoch"), count);
    std::set<int64_t> seen;
    for (int64_t place = 0; place < count; ++place) seen.insert(shuffle[place]);
    EXPECT_EQ(std::ssize(seen), count);
    EXPECT_EQ(*seen.rbegin(), count - 1);
  }
}

}  // namespace
}  // namespace abrupt
