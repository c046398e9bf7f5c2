#include "report/page_data.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "abrupt/report/report.hpp"

namespace abrupt {
namespace {

Curve wavy(int64_t size) {
  Curve curve{"loss", {}, {}};
  for (int64_t step = 0; step < size; ++step) {
    curve.steps.push_back(step);
    curve.values.push_back(std::sin(static_cast<double>(step)));
  }
  return curve;
}

TEST(Thin, LeavesAShortCurveWhole) { EXPECT_EQ(thin(wavy(4000)).values, wavy(4000).values); }

TEST(Thin, KeepsTheEndsTheEarlyStepsAndEverySpikeOfALongCurve) {
  Curve curve = wavy(1'000'000);
  curve.values[123'457] = 50;
  curve.values[876'543] = -50;
  const Curve thinned = thin(curve);
  EXPECT_LT(thinned.steps.size(), 4000U);
  EXPECT_EQ(std::ranges::adjacent_find(thinned.steps, std::greater_equal{}), thinned.steps.end());
  for (const int64_t step : {0, 1, 37, 123'457, 876'543, 999'999}) {
    const auto found = std::ranges::find(thinned.steps, step);
    ASSERT_NE(found, thinned.steps.end()) << step;
    EXPECT_EQ(thinned.values[found - thinned.steps.begin()], curve.values[step]);
  }
}

TEST(Report, NeedsARun) { EXPECT_THROW(write_report({}, "report.html"), InputError); }

}  // namespace
}  // namespace abrupt
