#include "abrupt/curves/drops.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "abrupt/core/error.hpp"
#include "abrupt/core/random.hpp"
#include "curves/made_up_curves.hpp"

namespace abrupt {
namespace {

using made_up::logistic;
using made_up::rows;
using made_up::sampled;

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
      Curve curve = sampled(1000, 5, [&](double step) { return scale * (offset + logistic(step, 600, 20)); });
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
    const auto loss = [&](double step) { return step == 0 ? first : 0.02 + 0.015 * logistic(step, 600, 60); };
    const auto drops = find_drops(sampled(2000, 20, loss));
    ASSERT_EQ(drops.size(), 1);
    EXPECT_NEAR(drops[0].step, 600, 20);
  }
}

TEST(Drops, AMillionRowsShowADropSmallerThanTheirNoise) {
  Random random(0, "noise");
  const auto drops =
      find_drops(sampled(1'000'000, 1, [&](double step) { return logistic(step, 4e5, 2e3) + 2 * random.normal(); }));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_NEAR(drops[0].step, 4e5, 2e3);
}

TEST(Drops, OneLowLastRowIsNotYetADropButTwoAre) {
  EXPECT_TRUE(find_drops(rows({1, 1, 1, 1, 1, 1, 0})).empty());
  EXPECT_EQ(find_drops(rows({1, 1, 1, 1, 1, 1, 0.5, 0})).size(), 1);
}

/// A loss with none, one or two drops, or with a warm-up, that has settled at 0.1 long before step 4,000.
Curve settled_curve(Random& random, double noise) {
  const double middle = 300 + 700 * random.uniform(), width = middle * (0.01 + 0.09 * random.uniform());
  const double first_fall = static_cast<double>(random.below(2));
  const int64_t kind = random.below(4);
  return sampled(4000, 5 + random.below(20), [&](double step) {
    const std::array falls{std::exp(-5 * step / middle), std::exp(-std::pow(step / middle, 2)),
                           logistic(step, middle, width), logistic(step, middle / 2, 10) + logistic(step, middle, 10)};
    return 0.1 + first_fall * std::exp(-step / 20) + falls[kind] + noise * random.normal();
  });
}

Curve with_tail(Curve curve, int64_t count, double noise, Random& random) {
  for (const int64_t every = curve.steps[1]; count > 0; --count) {
    curve.steps.push_back(curve.steps.back() + every);
    curve.values.push_back(0.1 + noise * random.normal());
  }
  return curve;
}

TEST(Drops, AFlatTailOfAnyLengthChangesNothing) {
  size_t found = 0;
  for (int index = 0; index < 200; ++index) {
    Random random(GTEST_FLAG_GET(random_seed), "flat tail", index);
    const double noise = index % 2 == 0 ? 0 : 0.005;
    const Curve curve = settled_curve(random, noise);
    const std::vector<Drop> drops = find_drops(curve);
    found += drops.size();
    for (const int64_t count : {1 + random.below(100), random.below(3'000), random.below(30'000)}) {
      SCOPED_TRACE(testing::Message() << "curve " << index << " and " << count << " more rows");
      const std::vector<Drop> later = find_drops(with_tail(curve, count, noise, random));
      ASSERT_EQ(later.size(), drops.size());
      for (size_t drop = 0; drop < drops.size(); ++drop) {
        // New noise is new evidence of the last level, and may move it by as much as one row's noise.
        EXPECT_NEAR(later[drop].step, drops[drop].step, noise == 0 ? 0 : curve.steps[1]);
        EXPECT_NEAR(later[drop].before, drops[drop].before, 1e-9 + noise);
        EXPECT_NEAR(later[drop].after, drops[drop].after, 1e-9 + noise);
      }
    }
  }
  EXPECT_GT(found, 100);
}

TEST(Drops, OneInTheFirstHundredthOfARunIsFound) {
  const auto drops = find_drops(sampled(100'000, 50, [](double step) { return 0.1 + 2 * logistic(step, 1000, 100); }));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_NEAR(drops[0].step, 1000, 10);
}

TEST(Drops, ALossThatRoseMustEndBelowWhereItBegan) {
  const auto ending_at = [](double last) {
    return sampled(15'000, 100, [=](double step) { return step > 5000 ? last : 5.8 - 1.2 * std::exp(-step / 400); });
  };
  EXPECT_TRUE(find_drops(ending_at(4.6)).empty());
  EXPECT_EQ(find_drops(ending_at(0.5)).size(), 1);
}

TEST(Drops, GrokkingIsFoundWhenTheLossComesDownItsHumpSlowly) {
  const auto loss = [](double step) { return std::max(0.0, std::min(4.7 + step / 10, 24 - step / 250)); };
  const auto drops = find_drops(sampled(20'000, 50, loss));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_LT(drops[0].start, 4825);  // where the loss is back at 4.7
  EXPECT_GT(drops[0].end, 4825);
}

TEST(Drops, GrokkingIsFoundAtLogarithmicSteps) {
  Curve accuracy{"accuracy", {}, {}};
  for (int row = 0; row <= 40; ++row) {
    accuracy.steps.push_back(std::llround(std::pow(10, 1 + row / 8.0)));
    accuracy.values.push_back(1 - 0.99 * logistic(row, 24, 0.5));
  }
  const auto drops = find_drops(accuracy, Direction::up);
  ASSERT_EQ(drops.size(), 1);
  EXPECT_NEAR(drops[0].step, 10'000, 500);
}

TEST(Drops, AStraightLineOverHalfTheRunIsNoneInAnyUnit) {
  for (const double unit : {1.0, 100.0, 1000.0}) {
    Random random(0, "creep");
    const auto accuracy = [&](double step) {
      return unit * (0.007 + 0.008 * std::max(0.0, step / 6000 - 1) + 0.0008 * random.normal());
    };
    EXPECT_TRUE(find_drops(sampled(12'000, 50, accuracy), Direction::up).empty()) << unit;
  }
}

TEST(Drops, AnAccuracyThatCreepsUpFromBelowChanceIsNoneWheneverItIsLookedAt) {
  for (int seed = 0; seed < 20; ++seed) {
    Random random(seed, "slow creep");
    const auto accuracy = [&](double step) {
      const double creep = 0.082 * std::clamp((step - 460) / 900, 0.0, 1.0);
      return 0.008 + 0.024 * std::exp(-step / 30) + creep + 0.002 * std::abs(random.normal());
    };
    for (const int64_t last : {1000, 1200, 1400, 1600, 3000}) {
      EXPECT_TRUE(find_drops(sampled(last, 20, accuracy), Direction::up).empty()) << seed << " at " << last;
    }
  }
}

TEST(Drops, AWarmUpBeforeAPowerLawIsNoneButAPlateauOfTheSameLengthBeforeAStepIsOne) {
  const auto power_law = [](double step) { return 2.5 + 8.3 * std::pow(1 + std::max(0.0, step - 20) / 12, -0.3); };
  const auto stepping = [](double step) { return step <= 20 ? 10.8 : 4 + 6.8 * std::exp((20 - step) / 5); };
  for (const int64_t last : {500, 3000, 38'000}) {
    EXPECT_TRUE(find_drops(sampled(last, 5, power_law)).empty()) << last;
    EXPECT_EQ(find_drops(sampled(last, 5, stepping)).size(), 1) << last;
  }
}

TEST(Drops, AShoulderInTheOpeningFallIsNoneAndDoesNotHideALaterBump) {
  const auto opening = [](double step) {
    return 3 + 1.5 * std::exp(-step / 10) + 1.8 * logistic(step, 54, 8) +
           4.6 / std::sqrt(1 + std::max(0.0, step - 54) / 100);
  };
  for (const int64_t last : {1000, 24'000}) EXPECT_TRUE(find_drops(sampled(last, 1, opening)).empty()) << last;
  const auto drops =
      find_drops(sampled(24'000, 1, [&](double step) { return opening(step) + 0.5 * logistic(step, 3000, 150); }));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_NEAR(drops[0].step, 3000, 150);
}

TEST(Drops, ASharpStepAfterAPlateauIsOneEvenIfMoreFollowsSlowly) {
  const auto loss = [](double step) { return step < 1000 ? 3 : 0.2 + 2 * std::sqrt(1000 / step); };
  EXPECT_EQ(find_drops(sampled(100'000, 50, loss)).size(), 1);
}

TEST(Drops, AStepOfAFewPercentIsNoneButOneOfATenthIs) {
  for (const double share : {0.01, 0.05, 0.1}) {
    const auto loss = [&](double step) { return step == 0 ? 3 : step < 600 ? 2 : 2 * (1 - share); };
    const auto accuracy = [&](double step) { return step < 600 ? 0.01 : 0.01 + share; };
    EXPECT_EQ(find_drops(sampled(1000, 10, loss)).size(), share == 0.1) << share;
    EXPECT_EQ(find_drops(sampled(1000, 10, accuracy), Direction::up).size(), share == 0.1) << share;
  }
}

TEST(Drops, TwoStagesShareTheLevelOfTheShelfBetweenThem) {
  const auto drops =
      find_drops(sampled(10'000, 20, [](double step) { return logistic(step, 4000, 50) + logistic(step, 4800, 50); }));
  ASSERT_EQ(drops.size(), 2);
  EXPECT_NEAR(drops[0].step, 4000, 20);
  EXPECT_NEAR(drops[1].step, 4800, 20);
  EXPECT_NEAR(drops[0].after, 1, 0.05);
  EXPECT_NEAR(drops[1].before, 1, 0.05);
}

TEST(Drops, ABumpOnASteepSlopeIsOneButTheEndOfAScheduleIsNone) {
  const auto power_law = [](double step) { return 2.5 + 8 / std::sqrt(1 + step / 50); };
  const auto drops =
      find_drops(sampled(10'000, 10, [&](double step) { return power_law(step) + 0.4 * logistic(step, 1000, 50); }));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_NEAR(drops[0].step, 1000, 50);
  const auto cooled = [&](double step) { return power_law(step) - 0.2 * std::max(0.0, step - 6000) / 4000; };
  EXPECT_TRUE(find_drops(sampled(10'000, 10, cooled)).empty());
}

TEST(Drops, OneRowThatFallsALittleFasterIsNoBump) {
  EXPECT_TRUE(find_drops(rows({9, 7, 5.5, 4.5, 4, 3.6, 3.2, 2.2, 2.1, 2, 1.9, 1.8, 1.7, 1.6})).empty());
}

TEST(Drops, AFewQuietRowsAndASmallStepAreNoneButALargeStepIsOne) {
  const auto stepping = [](double share) {
    Curve curve = rows({3, 2, 1.6, 1.4, 1.3, 1.29, 1.27, 1.265, 1.25, 1.2, 1.19, 1.17, 1.165, 1.15, 1.145, 1.13});
    for (size_t row = 8; row < curve.values.size(); ++row) curve.values[row] *= 1 - share;
    return curve;
  };
  EXPECT_TRUE(find_drops(stepping(0.08)).empty());
  EXPECT_EQ(find_drops(stepping(0.4)).size(), 1);
}

TEST(Drops, ThreeFlatRowsAtTheStartAreAPlateauIfMostOfTheFallFollowsThem) {
  const auto drops = find_drops(rows({1, 1, 1, 0.75, 0.5, 0.42, 0.35, 0.3, 0.26, 0.23, 0.21, 0.2, 0.2, 0.2}));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_EQ(drops[0].start, 20);
}

TEST(Drops, APlateauEndsInOneEvenIfTheFallIsSlow) {
  const auto loss = [](double step) {
    return step == 0 ? 1.3 : 0.07 + 0.152 * std::exp(-std::max(0.0, step - 1800) / 3500);
  };
  const auto drops = find_drops(sampled(16'000, 200, loss));
  ASSERT_EQ(drops.size(), 1);
  EXPECT_EQ(drops[0].start, 1800);
  EXPECT_NEAR(drops[0].before, 0.222, 1e-9);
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
    const CurveEvents events = find_events(curve, Direction::up);
    for (const Drop& drop : events.drops) {
      ASSERT_TRUE(std::ranges::is_sorted(std::vector{last_end, drop.plateau_start, drop.start, drop.step, drop.end}))
          << "seed " << seed;
      EXPECT_TRUE(std::ranges::binary_search(curve.steps, drop.start));
      EXPECT_TRUE(std::ranges::binary_search(curve.steps, drop.end));
      EXPECT_LT(drop.before, drop.after);
      last_end = drop.end;
      ++found;
    }
    if (events.divergence) {
      EXPECT_GT(events.divergence->step, last_end) << "seed " << seed;
      EXPECT_GT(events.divergence->before, events.divergence->after) << "seed " << seed;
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
