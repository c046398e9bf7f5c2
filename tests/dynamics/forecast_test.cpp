#include "dynamics/forecast.hpp"

#include <gtest/gtest.h>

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

TEST(PredictedOutcome, CoversFourInFiveAndIsAsNarrowAsTheFeaturesAllow) {
  constexpr int trials = 400;
  for (const double explained : {0.0, 0.8}) {
    Random random(0, "precedents");
    double covered = 0, width = 0;
    for (int trial = 0; trial < trials; ++trial) {
      std::vector<Precedent> precedents(40);
      for (Precedent& precedent : precedents) precedent = drawn_precedent(random, explained);
      const auto [features, outcome] = drawn_precedent(random, explained);
      const Prediction prediction = predict_outcome(precedents, features);
      covered += prediction.low <= outcome && outcome <= prediction.high ? 1 : 0;
      width += prediction.high - prediction.low;
    }
    EXPECT_NEAR(covered / trials, 0.8, 3 * std::sqrt(0.8 * 0.2 / trials));
    EXPECT_LT(width / trials, 1.3 * 2 * 1.2816 * std::sqrt(1 - explained));  // against the true model's interval
  }
}

}  // namespace
}  // namespace abrupt
