#include "curves/forecast.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "abrupt/core/random.hpp"

namespace abrupt {
namespace {

/// The first of 20 features explains a share of the outcome's variance. One is missing, and one constant.
Precedent drawn_precedent(Random& random, double explained) {
  const double cause = random.normal();
  Precedent precedent = {{1e-3 * cause, NAN, 7},
                         std::sqrt(explained) * cause + std::sqrt(1 - explained) * random.normal()};
  while (precedent.features.size() < 20) precedent.features.push_back(random.normal());
  return precedent;
}

/// 40 precedents with standard normal outcomes, which were followed up to `horizon`.
std::vector<Precedent> drawn_precedents(Random& random, double explained, double horizon = INFINITY) {
  std::vector<Precedent> precedents(40);
  for (Precedent& precedent : precedents) {
    precedent = drawn_precedent(random, explained);
    precedent.censored = precedent.outcome > horizon;
    precedent.outcome = std::min(precedent.outcome, horizon);
  }
  return precedents;
}

TEST(PredictedOutcome, CoversFourInFiveAndIsAsNarrowAsTheFeaturesAllow) {
  constexpr int trials = 400;
  for (const double explained : {0.0, 0.8}) {
    Random random(0, "precedents");
    double covered = 0, width = 0;
    for (int trial = 0; trial < trials; ++trial) {
      const std::vector<Precedent> precedents = drawn_precedents(random, explained);
      const Precedent unseen = drawn_precedent(random, explained);
      const Prediction prediction = predict_outcome(precedents, unseen.features);
      covered += prediction.low <= unseen.outcome && unseen.outcome <= prediction.high ? 1 : 0;
      width += prediction.high - prediction.low;
    }
    EXPECT_NEAR(covered / trials, 0.8, 3 * std::sqrt(0.8 * 0.2 / trials));
    EXPECT_LT(width / trials, 1.3 * 2 * 1.2816 * std::sqrt(1 - explained));  // against the true model's interval
  }
}

TEST(PredictedOutcome, CoversSevenToNineInTenWhenHalfOfThePrecedentsAreCensored) {
  constexpr int trials = 400;
  for (const double explained : {0.0, 0.8}) {
    Random random(0, "precedents");
    double covered = 0;
    for (int trial = 0; trial < trials; ++trial) {
      const std::vector<Precedent> precedents = drawn_precedents(random, explained, 0);
      const Precedent unseen = drawn_precedent(random, explained);
      const Prediction prediction = predict_outcome(precedents, unseen.features);
      covered += prediction.low <= unseen.outcome && unseen.outcome <= prediction.high ? 1 : 0;
      for (const double value : {prediction.median, prediction.high}) ASSERT_TRUE(value <= 0 || std::isinf(value));
    }
    EXPECT_NEAR(covered / trials, 0.8, 0.1) << explained;
  }
}

TEST(PredictedOutcome, IsOnlyABoundWhenNearlyAllPrecedentsAreCensored) {
  std::vector<Precedent> precedents(35, {{0}, 500, true});
  precedents[0] = {{1}, 420};
  precedents[1] = {{2}, 470};
  const Prediction prediction = predict_outcome(precedents, {1});
  EXPECT_EQ(prediction.low, 500);
  EXPECT_TRUE(std::isinf(prediction.median) && std::isinf(prediction.high));
}

}  // namespace
}  // namespace abrupt
