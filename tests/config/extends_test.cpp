#include "abrupt/config/experiment.hpp"
#include "io/files.hpp"
#include "support/refusal.hpp"
#include "support/scratch.hpp"

namespace abrupt {
namespace {

using test::refuses;

class Extends : public testing::Test {
 protected:
  Extends() {
    write("base.json", R"({"task": {"type": "matrix_completion", "rows": 3}, "model": {"type": "bert", "layers": 2},
                           "optimizer": {"type": "sgd", "momentum": 0.5, "learning_rate": 0.25},
                           "train": {"freeze": ["mlp", "norms"], "eval_every": 7}})");
  }

  void write(const std::string& name, const std::string& text) const { write_file(scratch_ / name, text); }

  Json load(const std::string& text, const Overrides& overrides = {}) const {
    write("mine.json", text);
    return to_json(load_experiment(scratch_ / "mine.json", overrides));
  }

 private:
  test::Scratch scratch_;
};

TEST_F(Extends, MergesObjectsAndReplacesAllElseThroughFilesInOtherFolders) {
  write("deeper/middle.json", R"({"extends": "../base.json", "task": {"columns": 4}, "train": {"freeze": ["mlp"]}})");
  EXPECT_EQ(load(R"({"extends": "deeper/middle.json", "train": {"eval_every": {"log": 5}}})", {"model.layers=1"}),
            load(R"({"task": {"type": "matrix_completion", "rows": 3, "columns": 4},
                     "model": {"type": "bert", "layers": 1},
                     "optimizer": {"type": "sgd", "momentum": 0.5, "learning_rate": 0.25},
                     "train": {"freeze": ["mlp"], "eval_every": {"log": 5}}})"));
}

TEST_F(Extends, ANewOptimizerInheritsNoKeys) {
  const Json optimizer = load(R"({"extends": "base.json", "optimizer": {"type": "adam"}})")["optimizer"];
  EXPECT_EQ(optimizer["learning_rate"], 1e-3);
  EXPECT_FALSE(optimizer.contains("momentum"));
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "base.json", "optimizer": {"momentum": 0.1, "type": "adam"}})"); },
                      "mine.json: unknown key optimizer.momentum"));
  EXPECT_EQ(load(R"({"extends": "base.json", "optimizer": {"momentum": 0.1}})", {"optimizer.type=adam"})["optimizer"],
            optimizer);
}

TEST_F(Extends, AnErrorNamesTheFileThatHoldsTheKey) {
  write("typo.json", R"({"extends": "base.json", "task": {"colums": 4}})");
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "typo.json"})"); }, "typo.json: unknown key task.colums"));
  write("low.json", R"({"extends": "base.json", "task": {"rows": 0}})");
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "low.json", "task": {"rank": 1}})"); }, "low.json: task.rows is 0"));
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "low.json", "task": {"rows": -1}})"); }, "mine.json: task.rows is -1"));
  write("torn.json", "{\n,");
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "torn.json"})"); }, "torn.json: syntax error on line 2"));
  write("lost.json", R"({"extends": "nowhere.json"})");
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "lost.json"})"); }, "lost.json: cannot read"));
  EXPECT_TRUE(refuses([&] { load(R"({"extends": ["base.json"]})"); }, "must be a string"));
}

TEST_F(Extends, RefusesACircleAndALongChain) {
  write("other.json", R"({"extends": "./mine.json"})");
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "other.json"})"); }, "circle"));
  write("1", R"({"extends": "base.json"})");
  for (int i = 2; i <= 16; ++i) write(std::to_string(i), Json{{"extends", std::to_string(i - 1)}}.dump());
  EXPECT_EQ(load(R"({"extends": "15"})")["task"]["rows"], 3);
  EXPECT_TRUE(refuses([&] { load(R"({"extends": "16"})"); }, "limit of 16 files"));
}

}  // namespace
}  // namespace abrupt
