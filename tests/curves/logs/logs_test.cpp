#include "abrupt/curves/logs.hpp"

#include "io/files.hpp"
#include "support/refusal.hpp"
#include "support/scratch.hpp"

namespace abrupt {
namespace {

using Points = std::vector<std::pair<double, double>>;

std::vector<Points> curves_in(const std::string& file, const std::string& text, const LogOptions& options = {}) {
  const test::Scratch scratch;
  write_file(scratch / file, text);
  std::vector<Points> curves;
  for (const auto& [name, curve] : read_logs({scratch / file}, options)) {
    Points& points = curves.emplace_back();
    for (size_t row = 0; row < curve.steps.size(); ++row) points.emplace_back(curve.steps[row], curve.values[row]);
  }
  return curves;
}

TEST(Logs, EachFormatGivesTheSameCurve) {
  const std::map<std::string, std::string> files = {
      {"comma.csv", "step,loss\n10,2.5\n20,0.25\n"},
      {"spreadsheet.csv", "\xEF\xBB\xBFstep;loss\r\n10;2,5\r\n20;0,25\r\n"},
      {"rows.jsonl", "{\"step\": 10, \"loss\": 2.5}\n{\"step\": 20, \"loss\": 0.25}\n"},
      {"trainer_state.json", R"({"log_history": [{"loss": 2.5, "step": 10}, {"loss": 0.25, "step": 20}]})"},
      {"printed.log", "starting\nstep 10 | loss 2.5 | lr 1e-3\nstep 20 | loss 0.25 | lr 1e-3\n"}};
  const std::vector<Points> expected = {{{10, 2.5}, {20, 0.25}}};
  for (const auto& [file, text] : files) EXPECT_EQ(curves_in(file, text), expected) << file;
  EXPECT_EQ(curves_in("odd.log", "10 => 2.5\n20 => 0.25\n", {.pattern = R"((?<step>\d+) => (?<loss>\S+))"}), expected);
}

TEST(Logs, AStepThatGoesBackIsReadAsTheOptionSays) {
  const std::string text = "step,loss\n1,9\n2,8\n3,7\n2,6\n3,5\n";
  EXPECT_EQ(curves_in("log.csv", text, {.restarts = Restarts::discard}),
            (std::vector<Points>{{{1, 9}, {2, 6}, {3, 5}}}));
  EXPECT_EQ(curves_in("log.csv", text, {.restarts = Restarts::split}),
            (std::vector<Points>{{{1, 9}, {2, 8}, {3, 7}}, {{2, 6}, {3, 5}}}));
}

TEST(Logs, InterleavedRunsAreToldApart) {
  EXPECT_EQ(curves_in("log.csv", "seed,step,loss\n0,1,4\n1,1,3\n0,2,2\n1,2,1\n"),
            (std::vector<Points>{{{1, 4}, {2, 2}}, {{1, 3}, {2, 1}}}));
}

TEST(Logs, AMissingMetricIsRefusedWithThoseThatAreThere) {
  EXPECT_TRUE(test::refuses([] { curves_in("log.csv", "step,reward\n1,2\n2,3\n", {.metric = "score"}); }, "reward"));
}

}  // namespace
}  // namespace abrupt
