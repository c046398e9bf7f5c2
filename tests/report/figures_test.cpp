#include "analysis/figures.hpp"

#include <gtest/gtest.h>

#include <utility>

#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/built_in_parts.hpp"
#include "support/refusal.hpp"
#include "support/scratch.hpp"

namespace abrupt::analysis {
namespace {

using enum Figure::Kind;

TEST(Figures, AreStoredUnderTheNamesOfTheirMembersAndReadBack) {
  const test::Scratch scratch;
  store_figures(scratch / "analysis", "my.norms",
                {{.title = "Norms",
                  .caption = "Up is more.",
                  .x = "width",
                  .y = {"a", "b"},
                  .series = "layer",
                  .style = "control",
                  .menu = "target",
                  .where = {{"scope", {"all", "none"}}},
                  .log_y = true},
                 {.kind = heat_map, .title = "Map", .y = {"layer"}, .color = "norm"}});
  const Json expected = parse_json(R"([
    {"kind": "lines", "title": "Norms", "caption": "Up is more.", "x": "width", "y": ["a", "b"], "series": "layer",
     "style": "control", "color": "", "menu": "target", "where": {"scope": ["all", "none"]},
     "log_x": false, "log_y": true},
    {"kind": "heat_map", "title": "Map", "caption": "", "x": "step", "y": ["layer"], "series": "",
     "style": "", "color": "norm", "menu": "", "where": {}, "log_x": false, "log_y": false}])");
  EXPECT_EQ(read_json(scratch / "analysis/figures/my.norms.json"), expected);
  Json read = Json::array();
  for (const Figure& figure : stored_figures(scratch / "analysis", "my.norms")) read.push_back(to_json(figure));
  EXPECT_EQ(read, expected);
}

TEST(Figures, StoringNoneRemovesThoseOfAnEarlierVersion) {
  const test::Scratch scratch;
  store_figures(scratch / "analysis", "my.norms", {});
  EXPECT_FALSE(std::filesystem::exists(scratch / "analysis"));
  store_figures(scratch / "analysis", "my.norms", {{.title = "Norms", .y = {"norm"}}});
  store_figures(scratch / "analysis", "my.norms", {});
  EXPECT_TRUE(std::filesystem::is_empty(scratch / "analysis/figures"));
}

TEST(Figures, AMalformedOneIsRefusedWithItsAnalysisAndNothingIsWritten) {
  const test::Scratch scratch;
  const std::vector<std::pair<Figure, std::string>> cases = {
      {{.y = {"a"}}, "it needs a title"},
      {{.title = "T", .x = "", .y = {"a"}}, "x needs"},
      {{.title = "T"}, "y needs"},
      {{.title = "T", .y = {"a", ""}}, "y needs"},
      {{.title = "T", .y = {"a"}, .where = {"scope", "layer"}}, R"(where is ["scope","layer"])"},
      {{.title = "T", .y = {"a"}, .where = {{"layer", {{"above", 1}}}}}, "where is"},
      {{.title = "T", .y = {"a"}, .color = "b"}, "only a heat map and a scatter have color"},
      {{.kind = bars, .title = "T", .y = {"a"}, .style = "b"}, "only lines have a style"},
      {{.kind = bars, .title = "T", .y = {"a"}, .log_x = true}, "only lines and a scatter have log_x"},
      {{.kind = heat_map, .title = "T", .y = {"a"}}, "a heat map needs color"},
      {{.kind = heat_map, .title = "T", .y = {"a"}, .color = "c", .log_y = true}, "a heat map has no log_y"},
      {{.kind = heat_map, .title = "T", .y = {"a", "b"}, .color = "c"}, "with color it takes one column"},
      {{.kind = scatter, .title = "T", .y = {"a"}, .series = "b", .color = "c"}, "with color it takes one column"},
  };
  for (const auto& malformed : cases) {
    const std::vector<Figure> figures = {{.title = "Good", .y = {"a"}}, malformed.first};
    EXPECT_TRUE(test::refuses([&] { store_figures(scratch / "analysis", "my.norms", figures); },
                              "the analysis my.norms: figure 2: " + malformed.second));
  }
  EXPECT_FALSE(std::filesystem::exists(scratch / "analysis"));
}

TEST(Figures, ADamagedFileIsRefusedByName) {
  const test::Scratch scratch;
  for (const char* text : {"", "{}", "[3]", R"([{"title": "T"}])", R"([{"title": "T", "y": ["a"], "kind": "pie"}])"}) {
    write_file(scratch / "figures/my.norms.json", text);
    EXPECT_TRUE(test::refuses([&] { stored_figures(scratch / "", "my.norms"); }, "my.norms.json")) << text;
  }
}

TEST(Figures, TheBuiltInOnesAreWellFormed) {
  const test::Scratch scratch;
  for (const char* name : {"baseline", "copying", "embeddings", "probes", "transplant"}) {
    store_figures(scratch / "analysis", name, built_in_parts().analyses.at(name).figures);
    EXPECT_FALSE(stored_figures(scratch / "analysis", name).empty()) << name;
  }
}

}  // namespace
}  // namespace abrupt::analysis
