#include "report/text_plot.hpp"

#include <gtest/gtest.h>

#include <sstream>
#include <string>
#include <vector>

namespace abrupt {
namespace {

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// 60 points, one a column: 1 until step 300, then 0.5.
Curve step_down() {
  Curve curve{"loss", {}, {}};
  for (int64_t step = 0; step < 600; step += 10) {
    curve.steps.push_back(step);
    curve.values.push_back(step < 300 ? 1.0 : 0.5);
  }
  return curve;
}

TEST(TextPlot, DrawsAFallWithoutAGapAndMarksItsDropBelow) {
  const auto lines = lines_of(text_plot(step_down(), {}, {Drop{.metric = "loss", .step = 300}}));
  ASSERT_EQ(lines.size(), 14U);
  EXPECT_EQ(lines[1], "        1 |" + std::string(30, '*'));
  EXPECT_EQ(lines[11], "      0.5 |" + std::string(30, ' ') + std::string(30, '*'));
  for (int row = 2; row < 11; ++row) EXPECT_NE(lines[row].find('*'), std::string::npos) << row;
  EXPECT_EQ(lines[12].find('^'), lines[11].find('*'));
  EXPECT_TRUE(lines[13].ends_with(" 590"));
}

TEST(TextPlot, AHighFirstLossDoesNotFlattenTheDrop) {
  Curve curve = step_down();
  curve.values[0] = 100;
  const auto lines = lines_of(text_plot(curve, {}, {Drop{.metric = "loss", .plateau_start = 10, .step = 300}}));
  EXPECT_EQ(lines[1], "     >1.4 |*");
  EXPECT_EQ(lines[5].at(11 + 20), '*');  // 1 lies 4/9 of the way down from 1.4 to 0.5
}

TEST(TextPlot, ShowsOnlyTheFloorsAndDropsOfItsMetric) {
  const auto text = text_plot(step_down(), {{"copying", "loss", 0.75}, {"guessing", "accuracy", 9}},
                              {Drop{.metric = "accuracy", .step = 100}});
  EXPECT_TRUE(lines_of(text)[6].starts_with("     0.75 |-----"));
  EXPECT_NE(text.find("copying"), std::string::npos);
  EXPECT_EQ(text.find("guessing"), std::string::npos);
  EXPECT_EQ(text.find('^'), std::string::npos);
}

TEST(TextPlot, ExponentialDecayIsStraight) {
  const auto lines = lines_of(text_plot({"loss", {0, 1, 2}, {100, 1, 0.01}}, {}, {}));
  EXPECT_NE(lines[0].find("log scale"), std::string::npos);
  EXPECT_EQ(lines[6].at(11 + 30), '*');
}

TEST(TextPlot, FlatAndExtremeCurvesKeepTheirShape) {
  EXPECT_EQ(lines_of(text_plot({"loss", {0, 5}, {0, 0}}, {}, {}))[6], "        0 |" + std::string(60, '*'));
  const auto lines = lines_of(text_plot({"loss", {0, 5}, {-1.7e308, 1.7e308}}, {}, {}));
  EXPECT_TRUE(lines[1].ends_with("*"));
  EXPECT_TRUE(lines[11].starts_with("-1.7e+308 |*"));
}

TEST(TextPlot, OnePointIsNoPlot) { EXPECT_EQ(text_plot({"loss", {0}, {1}}, {}, {}), ""); }

}  // namespace
}  // namespace abrupt
