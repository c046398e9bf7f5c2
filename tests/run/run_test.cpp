#include "abrupt/run/run.hpp"

#include "io/json_files.hpp"
#include "run/origin.hpp"
#include "run/record.hpp"
#include "support/refusal.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace abrupt {
namespace {

std::filesystem::path stored_by_release(const std::string& kind) {
  return std::filesystem::path(ABRUPT_SOURCE_DIR) / "tests/stored/format-1" / kind;
}

TEST(RunFolder, EachKindThatTheReleaseStoredKnowsItsOrigin) {
  const std::map<std::string, Origin> origins = {{"run", Origin::trained},       {"fork", Origin::trained},
                                                 {"imported", Origin::imported}, {"series", Origin::series},
                                                 {"recorded", Origin::recorded}, {"quantized", Origin::quantized}};
  for (const auto& [kind, origin] : origins) EXPECT_EQ(abrupt::Run(stored_by_release(kind)).origin(), origin) << kind;
}

TEST(RunFolder, OneThatWasNotTrainedHereSaysWhyItCannotBeReplayed) {
  for (const auto& [kind, reason] : {std::pair{"series", "trained elsewhere"},
                                     {"recorded", "another training loop"},
                                     {"quantized", "measured but not trained"}}) {
    const abrupt::Run run(stored_by_release(kind));
    EXPECT_TRUE(test::refuses([&] { require_trained_here(run); }, reason));
  }
  EXPECT_NO_THROW(require_trained_here(abrupt::Run(stored_by_release("imported"))));
}

TEST(RunFolder, AStepBetweenCheckpointsGoesToTheNearestOnEitherSide) {
  const test::Scratch scratch;
  const abrupt::Run run = train(test::tiny(c10::kCPU, {"train.steps=7", "train.checkpoint_every=3"}), scratch / "run");
  EXPECT_EQ(run.checkpoints(), (std::vector<int64_t>{0, 3, 6, 7}));
  EXPECT_EQ(run.checkpoint_before(5), 3);
  EXPECT_EQ(run.checkpoint_after(4), 6);
  EXPECT_EQ(run.checkpoint_before(3), 3);
  EXPECT_EQ(run.checkpoint_after(3), 3);
  EXPECT_EQ(run.checkpoint_after(99), 7);
  EXPECT_TRUE(test::refuses([&] { run.model_at(5); }, "it has 0, 3, 6"));
}

TEST(RunFolder, AnEditedConfigAndALaterFormatAreRefused) {
  const test::Scratch scratch;
  const abrupt::Run run = train(test::tiny(c10::kCPU, {"train.steps=1"}), scratch / "run");
  Json config = run.config(), record = run.record();
  config["seed"] = 99;
  write_json(run.folder() / run_folder::config, config);
  EXPECT_TRUE(test::refuses([&] { run.experiment(); }, "seed is 0 in run.json and 99 here"));
  record["format_version"] = run_folder::format_version + 1;
  write_json(run.folder() / run_folder::record, record);
  EXPECT_TRUE(test::refuses([&] { abrupt::Run{run.folder()}; }, "format_version"));
}

TEST(RunFolder, TheStepOfAForkBelongsToTheOldConfigAndItsUpdateToTheNew) {
  const Record record = {.segments = {{0, "old"}, {5, "new"}}};
  EXPECT_EQ(record.config_to(0), "old");
  EXPECT_EQ(record.config_to(5), "old");
  EXPECT_EQ(record.config_from(5), "new");
  EXPECT_EQ(record.config_to(6), "new");
}

}  // namespace
}  // namespace abrupt
