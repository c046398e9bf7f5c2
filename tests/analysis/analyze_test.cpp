#include "abrupt/analysis/analyze.hpp"

#include <filesystem>

#include "abrupt/tasks/evaluate.hpp"
#include "abrupt/train/train.hpp"
#include "analysis/built_in.hpp"
#include "analysis/planted.hpp"
#include "core/device.hpp"
#include "core/names.hpp"
#include "io/json_files.hpp"
#include "support/parity.hpp"
#include "support/refusal.hpp"
#include "support/scratch.hpp"
#include "support/tiny.hpp"

namespace abrupt::test {
namespace {

using Steps = std::vector<int64_t>;

class Analyze : public testing::Test {
 protected:
  Analyze() {
    registry.tasks["test.parity"] = [](Fields&, uint64_t) { return std::make_unique<Parity>(); };
    registry.analyses["test.bias"].prepare = [this](const Subject&) {
      ++preparations;
      return
          [](const Model& model) { return Table{{{"bias", model.parameter("readout.bias").value[0].item<double>()}}}; };
    };
  }

  abrupt::Run trained(Overrides overrides = {}) const {
    overrides.insert(overrides.begin(), {"train.steps=4", "train.checkpoint_every=2"});
    return train(tiny_experiment(overrides, registry), scratch / "run");
  }

  Table table(const std::string& name) const { return read_table(scratch / "run" / "analysis" / (name + ".jsonl")); }

  Steps steps_in(const std::string& name) const {
    Steps steps;
    for (const Json& row : table(name)) steps.push_back(row["step"]);
    steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
    return steps;
  }

  Scratch scratch;
  Registry registry;
  int preparations = 0;
  std::string warnings;
  Monitor monitor{.on_warning = [this](const std::string& message) { warnings += message; }};
};

TEST_F(Analyze, RunsWhatFitsAProgramsOwnTaskOnAnySplit) {
  const auto run = trained({"task.type=test.parity"});
  const auto summary = analyze(run, {.split = "train"});
  EXPECT_EQ(listing(keys_of(summary.tables)),
            "ablation, attention, circuit, composition, direct_attribution, embeddings, geometry, logit_lens, "
            "patching, signatures, test.bias, transplant");
  EXPECT_EQ(summary.left_out.size() + summary.tables.size(), analysis::known(run.registry()).size());
  analyze(run, {.names = {"ablation"}});

  const ComputeScope threads(run.config().at("threads"));  // as the analyses run: a product may round by its threads
  for (const char* split : {"train", "held_out"}) {
    const Json metrics = evaluate(run.model_at(4), evaluation_data(run.experiment(), split));
    for (const char* metric : {"loss", "accuracy"}) {
      EXPECT_EQ(cell(table("ablation"), {{"step", 4}, {"split", split}, {"scope", "none"}}, metric), metrics[metric]);
    }
  }
  EXPECT_TRUE(refuses([&] { analyze(run, {.names = {"copying"}}); }, "needs matrix_completion"));
}

TEST_F(Analyze, LooksOnThePlateauAfterTheDropAndAtTheEnd) {
  registry.prepared_callbacks.emplace_back(
      [](const Subject&) { return [](const Model&, Json& row) { row["planted"] = row["step"] <= 80 ? 1.0 : 0.1; }; });
  const auto run = trained({"train.steps=160", "train.eval_every=2", "train.checkpoint_every=[40, 70, 110, 140]",
                            R"(drops=[{"metric": "planted"}])"});
  EXPECT_EQ(analyze(run, {.names = {"test.bias"}}, monitor).steps, (Steps{40, 110, 160}));
  EXPECT_EQ(warnings, "");
}

TEST_F(Analyze, WithoutADropLooksAtBothEndsAndSaysSo) {
  EXPECT_EQ(analyze(trained(), {.names = {"test.bias"}}, monitor).steps, (Steps{0, 4}));
  EXPECT_TRUE(fits("*no drop*", warnings)) << warnings;
}

TEST_F(Analyze, DoesNotWarnOfARunWithOneCheckpoint) {
  EXPECT_EQ(analyze(trained({"train.steps=0"}), {.names = {"test.bias"}}, monitor).steps, (Steps{0}));
  EXPECT_EQ(warnings, "");
}

TEST_F(Analyze, RepeatsOnlyWhatIsMissingOrHasOtherOptions) {
  const auto run = trained();
  analyze(run, {{"test.bias"}, {4, 0}});
  EXPECT_EQ(analyze(run, {{"test.bias"}, {0, 4}}).computed, 0);
  EXPECT_EQ(preparations, 1);
  EXPECT_EQ(analyze(run, {{"test.bias"}, {0, 2}}).computed, 1);
  EXPECT_EQ(steps_in("test.bias"), (Steps{0, 2, 4}));

  registry.analyses["test.bias"].options = {{"edition", 2}};
  EXPECT_EQ(analyze(abrupt::Run(run.folder(), registry), {{"test.bias"}, {0, 2}}).computed, 2);
  EXPECT_EQ(steps_in("test.bias"), (Steps{0, 2}));
}

TEST_F(Analyze, OtherWeightsAtTheSameStepAreMeasuredAgain) {
  analyze(trained(), {{"test.bias"}, {2}});
  const Table before = table("test.bias");
  std::filesystem::rename(scratch / "run", scratch / "old");
  const auto run = trained({"seed=1"});
  std::filesystem::rename(scratch / "old" / "analysis", scratch / "run" / "analysis");
  EXPECT_EQ(analyze(run, {{"test.bias"}, {2}}).computed, 1);
  EXPECT_NE(table("test.bias"), before);
}

TEST_F(Analyze, TrainingOnRedoesOnlyWhatDependsOnTheFinalModel) {
  const auto run = trained();
  analyze(run, {{"attention", "transplant"}, {0, 2}});
  resume(run, 6);
  const auto summary = analyze(run, {{"attention", "transplant"}, {2}});
  EXPECT_EQ(summary.computed, 1);
  EXPECT_EQ(summary.reused, 1);
  EXPECT_EQ(steps_in("attention"), (Steps{0, 2}));
  EXPECT_EQ(rows_with(table("transplant"), {{"step", 2}, {"final_step", 6}}), table("transplant"));
}

TEST_F(Analyze, AStopOrACrashKeepsTheCheckpointsThatWereDone) {
  const auto run = trained();
  const AnalyzeOptions options{{"test.bias"}, run.checkpoints()};
  int asked = 0;
  EXPECT_TRUE(analyze(run, options, {.should_stop = [&] { return ++asked > 1; }}).interrupted);
  EXPECT_EQ(steps_in("test.bias"), (Steps{0}));

  monitor.on_progress = [](const Progress& progress) {
    if (progress.row["checkpoint"] == 4) throw Error("a crash");
  };
  EXPECT_THROW(analyze(run, options, monitor), Error);
  EXPECT_EQ(analyze(run, options).computed, 1);
  EXPECT_EQ(steps_in("test.bias"), (Steps{0, 2, 4}));
}

TEST_F(Analyze, ADamagedCheckpointIsNamedAndPassedOver) {
  const auto run = trained();
  std::filesystem::resize_file(run.folder() / "checkpoints/000000002/weights.safetensors", 100);
  EXPECT_EQ(analyze(run, {{"test.bias"}, run.checkpoints()}, monitor).steps, (Steps{0, 4}));
  EXPECT_TRUE(fits("step 2 is passed over*", warnings)) << warnings;
  EXPECT_THROW(analyze(run, {{"test.bias"}, {2}}), Error);
}

TEST_F(Analyze, LeavesTheCheckpointsAlone) {
  const auto run = trained({"task.rows=1", "task.columns=2", "task.rank=1"});
  const auto dates = [&] {
    std::map<std::filesystem::path, std::filesystem::file_time_type> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(run.folder() / "checkpoints")) {
      found[entry.path()] = entry.last_write_time();
    }
    return found;
  };
  const auto before = dates();
  EXPECT_EQ(analyze(run, {.steps = {2}}).tables.size(), 16 + 1);
  EXPECT_TRUE(dates() == before);
}

}  // namespace
}  // namespace abrupt::test
