#include "abrupt/dynamics/drops.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "abrupt/core/error.hpp"
#include "abrupt/core/random.hpp"

namespace abrupt {
namespace {

/// A row every 10 steps.
Curve rows(std::vector<double> values) {
  Curve curve{"loss", {}, std::move(values)};
  for (size_t row = 0; row < curve.values.size(); ++row) curve.steps.push_back(10 * static_cast<int64_t>(row));
  return curve;
}

template <class Function>
Curve sampled(int64_t last, int64_t every, Function function) {
  Curve curve{"loss", {}, {}};
  for (int64_t step = 0; step <= last; step += every) {
    curve.steps.push_back(step);
    curve.values.push_back(function(static_cast<double>(step)));
  }
  return curve;
}

double falling(double step, double middle, double width) { return 1 / (1 + std::exp((step - middle) / width)); }

TEST(Drops, ADropBetweenTwoRowsIsDescribedExactly) {
  const auto drops = find_drops(rows({9, 1, 1, 1, 1, 1, 0.25, 0.25, 0.25}));
  ASSERT_EQ(drops.size(), 1);
  const auto& [metric, plateau_start, start, step, end, before, after] = drops[0];
  EXPECT_EQ(metric, "loss");
  EXPECT_EQ((std::vector{plateau_start, start, step, end}), (std::vector<int64_t>{10, 50, 55, 60}));
  EXPECT_EQ(before, 1);
  EXPECT_EQ(after, 0.25);
}

TEST(Drops, AnAccuracyJumpsUpAndNotDown) {
  const Curve accuracy = rows({0, 0, 0, 0, 0, 1, 1, 1});
  const auto drops = find_drops(accuracy, Direction::up);
  ASSERT_EQ(drops.size(), 1);
  EXPECT_EQ(drops[0].step, 45);
  EXPECT_EQ(drops[0].before, 0);
  EXPECT_EQ(drops[0].after, 1);
  EXPECT_TRUE(find_drops(accuracy).empty());
}

TEST(Drops, ScaleOffsetAndFirstStepDoNotMoveADrop) {
  for (const double scale : {1e-9, 1.0, 1e9}) {
    for (const double offset : {-100.0, 0.0, 100.0}) {
      Curve curve = sampled(1000, 5, [&](double step) { return scale * (offset + falling(step, 600, 20)); });
      for (int64_t& step : curve.steps) step += 1'000'000;
      const auto drops = find_drops(curve);
      ASSERT_EQ(drops.size(), 1);
      EXPECT_NEAR(drops[0].step, 1'000'600, 2);
      EXPECT_NEAR(drops[0].before / scale, offset + 1, 0.01);
      EXPECT_NEAR(drops[0].after / scale, offset, 0.01);
    }
  }
}

TEST(Drops, ThePapersCurveHasOneDespiteItsSpikes) {
  const auto drops = find_drops(sampled(50'000, 100, [](double step) {
    const double spike = std::fmod(step, 7'000) < 300 ? 0.3 : 0;
    return 0.01 + 0.212 * std::exp(-std::max(0.0, step - 15'000) / 4'000) + spike;
  }));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_NEAR(drops[0].start, 15'000, 300);
  EXPECT_NEAR(drops[0].step, 15'000 + 4'000 * std::log(2), 300);
  EXPECT_NEAR(drops[0].before, 0.222, 1e-3);
  EXPECT_NEAR(drops[0].after, 0.01, 5e-3);
}

TEST(Drops, AHugeFirstLossDoesNotHideOne) {
  for (const double first : {1.0, 1e3, 1e9}) {
    const auto loss = [&](double step) { return step == 0 ? first : 0.02 + 0.015 * falling(step, 600, 60); };
    const auto drops = find_drops(sampled(2000, 20, loss));
    ASSERT_EQ(drops.size(), 1);
    EXPECT_NEAR(drops[0].step, 600, 20);
  }
}

TEST(Drops, AMillionRowsShowADropSmallerThanTheirNoise) {
  Random random(0, "noise");
  const auto drops =
      find_drops(sampled(1'000'000, 1, [&](double step) { return falling(step, 4e5, 2e3) + 2 * random.normal(); }));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_NEAR(drops[0].step, 4e5, 2e3);
}

TEST(Drops, OneLowLastRowIsNotYetADropButTwoAre) {
  EXPECT_TRUE(find_drops(rows({1, 1, 1, 1, 1, 1, 0})).empty());
  EXPECT_EQ(find_drops(rows({1, 1, 1, 1, 1, 1, 0.5, 0})).size(), 1);
}

TEST(Drops, RoundingMakesNone) {
  for (const double unit : {1e-2, 1e-3, 1e-4}) {
    const auto rounded = [&](double step) { return unit * std::round(std::exp(-step / 100) / unit); };
    EXPECT_TRUE(find_drops(sampled(2000, 2, rounded)).empty());
  }
}

TEST(Drops, ShortAndConstantCurvesHaveNone) {
  for (size_t size = 0; size < 20; ++size) EXPECT_TRUE(find_drops(rows(std::vector(size, 0.5))).empty());
  EXPECT_TRUE(find_drops(rows({1, 0})).empty());
}

TEST(Drops, WhateverTheCurveTheyAreInOrderAndOnItsSteps) {
  const std::vector<std::vector<double>> pools{{0, 1, 2, 3}, {0, 5e-324}, {-1e308, 0, 1e308}, {1, 1e-3, 1e-9, 0}};
  size_t found = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    Random random(seed, "hostile");
    const auto& pool = pools[seed % pools.size()];
    Curve curve;
    for (int64_t row = random.below(60), step = -50; row > 0; --row) {
      curve.steps.push_back(step += random.below(4) == 0 ? 1000 : 1);
      curve.values.push_back(pool[random.below(std::ssize(pool))]);
    }
    if (seed % 3 != 0) std::ranges::sort(curve.values);
    int64_t last_end = -50;
    for (const Drop& drop : find_drops(curve, Direction::up)) {
      ASSERT_TRUE(std::ranges::is_sorted(std::vector{last_end, drop.plateau_start, drop.start, drop.step, drop.end}))
          << "seed " << seed;
      EXPECT_TRUE(std::ranges::binary_search(curve.steps, drop.start));
      EXPECT_TRUE(std::ranges::binary_search(curve.steps, drop.end));
      EXPECT_LT(drop.before, drop.after);
      last_end = drop.end;
      ++found;
    }
  }
  EXPECT_GT(found, 100);
}

TEST(Drops, BadCurvesAreRefused) {
  EXPECT_THROW(find_drops({"loss", {0, 1}, {1}}), InputError);
  EXPECT_THROW(find_drops({"loss", {0, 0}, {1, 1}}), InputError);
  EXPECT_THROW(find_drops({"loss", {1, 0}, {1, 1}}), InputError);
  EXPECT_THROW(find_drops({"loss", {0, 1}, {1, NAN}}), InputError);
  EXPECT_THROW(find_drops({"loss", {0, 1}, {INFINITY, 1}}), InputError);
  EXPECT_THROW(find_drops({"loss", {INT64_MIN, INT64_MAX}, {1, 1}}), InputError);
}

}  // namespace
}  // namespace abrupt
