#include <ATen/TensorOperators.h>

#include "abrupt/analysis/analyze.hpp"
#include "abrupt/study/fork.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "io/json_files.hpp"
#include "run/first_weights.hpp"
#include "support/refusal.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

namespace fs = std::filesystem;
using namespace test;  // NOLINT(google-build-using-namespace)

ABRUPT_DEVICE_SUITE(FrozenAndBorrowed);

std::string from(const fs::path& donor) { return "train.start_from.run=" + donor.string(); }

TEST_P(FrozenAndBorrowed, FrozenPartsComeFromTheDonorAndTheRestIsDrawnAndTrained) {
  const Scratch scratch;
  const abrupt::Run donor = train(tiny(device(), {"seed=7"}), scratch / "donor");
  const abrupt::Run run =
      train(tiny(device(), {from(donor.folder()), R"(train.freeze=["!attention", "blocks.1.*"])"}), scratch / "run");
  const Model drawn = tiny_model(device()), given = donor.model_at(12);
  const Model first = run.model_at(0), last = run.model_at(12);
  for (const Parameter& parameter : first.parameters()) {
    const bool trained = parameter.name.starts_with("blocks.0.attn.");
    EXPECT_TRUE(parameter.value.equal((trained ? drawn : given).parameter(parameter.name).value)) << parameter.name;
    EXPECT_NE(parameter.value.equal(last.parameter(parameter.name).value), trained) << parameter.name;
  }
  EXPECT_EQ(run.record()["first_weights"]["taken"]["step"], 12);
}

TEST_P(FrozenAndBorrowed, ARunAndItsForkOutliveTheDonorAndTheirOwnFirstCheckpoint) {
  const Scratch scratch;
  train(tiny(device(), {"seed=7"}), scratch / "donor");
  const Experiment experiment =
      tiny(device(), {from(scratch / "donor"), "train.start_from.step=6", R"(train.start_from.components=["mlp"])"});
  const abrupt::Run whole = train(experiment, scratch / "whole");
  const abrupt::Run stopped = train(experiment, scratch / "stopped", stopping_at(3));
  fs::remove_all(scratch / "donor");
  fs::remove_all(stopped.folder() / "checkpoints");
  expect_same(train_or_resume(experiment, stopped.folder()), whole);

  const abrupt::Run run = fork(whole, 6, {"seed=1"}, scratch / "fork");
  fs::remove_all(whole.folder());
  int64_t distances = 0;
  for (const Json& row : read_table(analyze(run, {{"geometry"}, {0}}).tables.at("geometry"))) {
    if (row["measure"] != "distance_moved") continue;
    EXPECT_EQ(row["value"], 0) << row;
    ++distances;
  }
  EXPECT_GT(distances, 0);
}

TEST(StartFrom, ADonorThatIsMissingOrDoesNotFitIsRefusedBeforeAnythingIsWritten) {
  const Scratch scratch;
  const Overrides take_mlp = {from(scratch / "donor"), R"(train.freeze=["mlp"])"};
  const auto with = [&](const std::string& change) {
    return parse_experiment(to_json(tiny_experiment(take_mlp)), {change});
  };
  EXPECT_TRUE(refuses([&] { check_start_from(with("seed=0")); }, "train.start_from: there is no run folder"));
  train(tiny_experiment(), scratch / "donor");
  check_start_from(with("task.rows=4"));  // the positions differ, but are not taken
  EXPECT_TRUE(refuses([&] { train(with("train.start_from.step=5"), scratch / "run"); }, "no checkpoint at step 5"));
  EXPECT_TRUE(refuses([&] { train(with("model.mlp_width=9"), scratch / "run"); }, "mlp.input.weight is [37, 18] in"));
  EXPECT_TRUE(refuses([&] { train(with("model.layers=3"), scratch / "run"); }, "lacks blocks.2.mlp.input.weight"));
  EXPECT_TRUE(refuses([&] { with(R"(train.start_from.components=["!mpl"])"); }, "did you mean mlp?"));
  EXPECT_TRUE(refuses([&] { tiny_experiment({"train.start_from.step=1"}); }, "train.start_from.run"));
  EXPECT_FALSE(exists(scratch / "run"));
}

TEST_P(FrozenAndBorrowed, UnderFlatAttentionQueriesAndKeysLearnNothing) {
  const Scratch scratch;
  const Interventions flat = {uniform("blocks.0.attn.hook_pattern")};
  for (const std::string kernels : {"tuned", "fused"}) {
    Experiment experiment = tiny(device(), {"kernels=" + kernels});
    experiment.train.interventions = flat;
    const abrupt::Run run = train(experiment, scratch / kernels);
    const Model first = run.model_at(0), last = run.model_at(12);
    for (const Parameter& parameter : first.parameters()) {
      const bool cut_off = parameter.matches("blocks.0.attn.query.*") || parameter.matches("blocks.0.attn.key.*");
      EXPECT_EQ(parameter.value.equal(last.parameter(parameter.name).value), cut_off) << parameter.name;
    }
    EXPECT_NEAR(run.metrics().back()["loss"].get<double>(), evaluate(last, run.held_out(), flat)["loss"].get<double>(),
                1e-6);
  }
}

TEST_P(FrozenAndBorrowed, AMeanIsOfThePresentWeightsOverAFixedSampleSoTheRunResumesExactly) {
  const Scratch scratch;
  Experiment experiment = tiny(device(), {"train.eval_every=1"});
  experiment.train.interventions = {mean("blocks.*.attn.hook_z", {1}), scale("hook_embed", 2)};
  const abrupt::Run whole = train(experiment, scratch / "whole");
  expect_same(resume(train(experiment, scratch / "stopped", stopping_at(5))), whole);

  const at::Tensor sample = fixed_sample(*make_task(experiment), 0, "train", 256).tokens;
  const Json expected = evaluate(whole.model_at(6).bare(), whole.batch_at(6), experiment.train.interventions, sample);
  EXPECT_NEAR(whole.metrics()[7]["train_loss"].get<double>(), expected["loss"].get<double>(), 1e-6);
}

TEST(TrainingInterventions, AreCheckedWithTheConfig) {
  for (const auto& refusal : std::map<std::string, std::string>{
           {R"({"hook": "blocks.2.hook_mlp_out", "action": "zero"})", "train.interventions[0]: no hook matches"},
           {R"({"hook": "hook_embed", "action": "uniform"})", "acts on attn.hook_pattern"},
           {R"({"hook": "*hook_z", "action": "zero", "heads": [3]})", "no head 3"},
           {R"({"hook": "*hook_z", "action": "mean", "positions": [15]})", "no position 15"},
           {R"({"hook": "*hook_z"})", "action is missing"}}) {
    EXPECT_TRUE(refuses([&] { tiny_experiment({"train.interventions=[" + refusal.first + "]"}); }, refusal.second));
  }
}

}  // namespace
}  // namespace abrupt
