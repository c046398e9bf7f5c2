#include "abrupt/train/train.hpp"

#include <ATen/ops/zeros_like.h>

#include "abrupt/tasks/evaluate.hpp"
#include "io/files.hpp"
#include "support/parity.hpp"
#include "support/refusal.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

using test::expect_same;
using test::refuses;
using test::saved;
using test::Scratch;
using test::stopping_at;
using test::tiny;

ABRUPT_DEVICE_SUITE(Training);

TEST_P(Training, ResumedRunMatchesUninterruptedRunBitForBit) {
  const std::vector<Overrides> settings = {
      {"threads=2", "optimizer.type=swan"},
      {"optimizer.type=sgd", "optimizer.momentum=0.9", "optimizer.dampening=0.5"},
      {"precision=bf16", "train.schedule.decay=cosine"},
      {"precision=int16"},
      // Head widths and numbers of tokens at which a GPU takes the kernels that it takes for the paper's model.
      {"model.width=48", "model.mlp_width=40", "train.batch_size=210", "optimizer.type=swan"},
      {"model.width=48", "model.mlp_width=40", "train.batch_size=210", "precision=bf16"},
      {"kernels=fused", "model.width=48", "train.batch_size=210"},
      {"kernels=fused", "task.columns=3", "task.sizes=[2, 3, 4]", "task.masked_loss_only=true"},
      {"task.columns=3", "task.sizes=[2, 3, 4]"},
      {"kernels=reference", "train.keep_optimizer=last"}};
  for (const Overrides& setting : settings) {
    const Scratch scratch;
    const Experiment experiment = tiny(device(), setting);
    for (const int64_t more_steps : {0, 3, 1, 3}) {
      EXPECT_EQ(train_or_resume(experiment, scratch / "stopped", stopping_at(more_steps)).summary()["status"],
                "interrupted");
    }
    const abrupt::Run stopped = resume(abrupt::Run(scratch / "stopped"));
    EXPECT_EQ(stopped.checkpoints(), (std::vector<int64_t>{0, 3, 4, 6, 7, 12}));
    expect_same(stopped, train(experiment, scratch / "whole"));
  }
}

/// With few kinds of token, and over 3,072 tokens in a batch, LibTorch's embedding on a GPU would add with atomics.
TEST_P(Training, EachTaskTrainsTwiceToTheSameBits) {
  const Scratch scratch;
  std::string text;
  for (int number = 0; number < 9000; ++number) text += std::to_string(number * number);
  write_file(scratch / "text.txt", text);
  std::string table = "x0,x1\n";
  for (int row = 0; row < 50; ++row) table += detail::concat(row % 7, ",", row * row % 11, "\n");
  write_file(scratch / "table.csv", table);
  const std::map<std::string, std::string> causal_models = {{"causal_table", "fip"},
                                                            {"random_causal_table", "fip"},
                                                            {"causal_order", "order_model"},
                                                            {"causal_mechanisms", "cond_fip_encoder"}};
  for (const auto& [type, make] : Registry().tasks) {
    for (const std::string kernels : {"tuned", "fused"}) {
      SCOPED_TRACE(detail::concat(type, " with kernels ", kernels));
      Json config = {{"device", GetParam()},
                     {"kernels", kernels},
                     {"task", {{"type", type}}},
                     {"model", {{"type", "gpt2"}, {"width", 16}, {"layers", 1}, {"heads", 2}}},
                     {"optimizer", {{"type", "adam"}}},
                     {"train", {{"steps", 2}, {"batch_size", 128}, {"eval_size", 2}}}};
      if (type == "text") config["task"].update({{"path", scratch / "text.txt"}, {"sequence_length", 32}});
      if (type == "causal_table")
        config["task"].update({{"path", scratch / "table.csv"}, {"order", Json::array({"x0", "x1"})}});
      if (type == "causal_order" || type == "causal_mechanisms")
        config["task"].update({{"variables", 4}, {"samples", 6}});
      if (causal_models.contains(type)) config["model"]["type"] = causal_models.at(type);
      if (type == "causal_mechanisms") config["model"]["readout_width"] = 8;
      const Scratch runs;
      expect_same(train(parse_experiment(config), runs / "first"), train(parse_experiment(config), runs / "second"));
    }
  }
}

TEST_P(Training, FusedAndReplayedStepsFollowTheReferenceOnTheCpu) {
  const std::vector<Overrides> forms = {{},
                                        {"model.width=24", "model.mlp_width=40"},
                                        {"model.norm_place=pre", "model.causal=true", "model.biases=false",
                                         "train.schedule.decay=linear", R"(train.freeze=["mlp"])"}};
  for (Overrides overrides : forms) {
    const Scratch scratch;
    overrides.insert(overrides.end(), {"optimizer.eps=1e-3", "kernels=reference"});  // so Adam leaves rounding small
    const abrupt::Run expected = train(tiny(c10::kCPU, overrides), scratch / "reference");
    overrides.emplace_back("kernels=fused");
    const abrupt::Run fused = train(tiny(device(), overrides), scratch / "fused");
    const at::Tensor tokens = expected.held_out().tokens;
    EXPECT_TRUE(test::near(fused.model_at(12).forward(tokens), expected.model_at(12).forward(tokens), 1e-4));
    EXPECT_NEAR(fused.metrics()[1]["train_loss"].get<double>(), expected.metrics()[1]["train_loss"].get<double>(),
                1e-5);
    EXPECT_EQ(fused.record()["kernels"], "fused");
  }
}

TEST_P(Training, LowersTheLossInEachPrecision) {
  for (const char* precision : {"precision=fp32", "precision=bf16", "precision=int16", "tf32=true"}) {
    const Scratch scratch;
    const Table rows =
        train(tiny(device(), {precision, "train.steps=150", "train.checkpoint_every=150"}), scratch / "run").metrics();
    EXPECT_LT(rows.back()["loss_observed"].get<double>(), 0.5 * 2 / 9) << precision;  // half that of answering 0
  }
}

TEST_P(Training, EvaluatingAndSavingMoreOftenChangesNoWeight) {
  const Scratch scratch;
  const abrupt::Run often =
      train(tiny(device(), {"train.eval_every=1", "train.checkpoint_every=1", "train.eval_size=5"}), scratch / "a");
  const abrupt::Run rarely = train(tiny(device()), scratch / "b");
  EXPECT_TRUE(saved(often, 12) == saved(rarely, 12));

  double sum = 0;  // of the losses of the batches that led to step 8
  for (const int64_t step : {4, 5, 6, 7})
    sum += evaluate(often.model_at(step), often.batch_at(step))["loss"].get<double>();
  EXPECT_NEAR(rarely.metrics()[2]["train_loss"].get<double>(), sum / 4, 1e-5 * sum);
}

TEST_P(Training, FrozenPartsAndTheZeroTokenStayAsTheyWere) {
  const Scratch scratch;
  const abrupt::Run run = train(tiny(device(), {"optimizer.type=adamw", "model.zero_token=0",
                                                R"(train.freeze=["attention", "blocks.1.mlp.input.*"])"}),
                                scratch / "run");
  const Model first = run.model_at(0), last = run.model_at(12);
  const std::string state = saved(run, 12, "optimizer");
  for (const Parameter& parameter : last.parameters()) {
    const bool frozen = parameter.component == Component::attention || parameter.name.starts_with("blocks.1.mlp.input");
    EXPECT_EQ(parameter.value.equal(first.parameter(parameter.name).value), frozen) << parameter.name;
    EXPECT_EQ(state.find('"' + parameter.name) == std::string::npos, frozen) << parameter.name;
  }
  EXPECT_FALSE(last.parameter("embed.weight").value[0].any().item<bool>());
}

TEST_P(Training, ADivergedRunNamesItsStepAndKeepsOnlyGoodCheckpoints) {
  const Scratch scratch;
  const abrupt::Run run = train(tiny(device(), {"optimizer.type=sgd", "optimizer.learning_rate=1e4",
                                                "train.checkpoint_every=1", "train.keep_optimizer=last"}),
                                scratch / "run");
  const int64_t last = run.last_checkpoint();
  EXPECT_EQ(run.summary()["status"], "diverged");
  EXPECT_EQ(run.summary()["diverged_at"], last + 1);
  EXPECT_TRUE(std::isfinite(evaluate(run.model_at(last), run.batch_at(last))["loss"].get<double>()));
}

/// A rule with state of its own, which it replaces and does not write into.
class SummedSigns : public UpdateRule {
  RuleState initial_state(const Parameter& parameter) const override {
    return {{"sum", at::zeros_like(parameter.value)}};
  }
  void update(std::span<Slot> slots, const StepInfo& info) const override {
    for (auto& [parameter, gradient, state] : slots) {
      state["sum"] = state["sum"] + gradient;
      parameter.value.sub_(state["sum"].sign(), info.learning_rate);
    }
  }
};

TEST_P(Training, AProgramBringsItsOwnTaskRuleAndCallback) {
  Registry registry;
  registry.tasks["my.parity"] = [](Fields&, uint64_t) { return std::make_unique<test::Parity>(); };
  registry.rules["my.signs"] = {.make = [](Fields&) { return std::make_unique<SummedSigns>(); }};
  registry.prepared_callbacks.emplace_back(
      [](const Subject&) { return [](const Model& model, Json& row) { row["tensors"] = model.parameters().size(); }; });
  const Experiment experiment =
      tiny(device(), {"task.type=my.parity", "optimizer.type=my.signs", "model.tied_readout=true"}, registry);
  const Scratch scratch;
  const abrupt::Run whole = train(experiment, scratch / "whole");
  expect_same(resume(train(experiment, scratch / "stopped", stopping_at(5))), whole);

  const Table rows = abrupt::Run(scratch / "whole").metrics();  // which needs no registry
  EXPECT_LT(rows.back()["train/loss"], rows.front()["train/loss"]);
  EXPECT_EQ(rows.back()["tensors"], 4 + 2 * 16 + 1);
}

TEST_P(Training, ABatchWithNoTargetIsLeftOutOfTheTrainingLoss) {
  const Scratch scratch;
  const abrupt::Run run = train(tiny(device(), {"task.masked_loss_only=true", "task.mask_probability=0.05",
                                                "train.batch_size=1", "train.eval_every=1"}),
                                scratch / "run");
  int empty = 0;
  for (int64_t step = 0; step < 12; ++step) {
    const bool hides_nothing = (run.batch_at(step).tokens != 0).all().item<bool>();
    EXPECT_EQ(run.metrics()[step + 1]["train_loss"].is_null(), hides_nothing) << step;
    empty += hides_nothing ? 1 : 0;
  }
  EXPECT_TRUE(empty > 0 && empty < 12);
}

TEST(Trainer, ALongerRunKeepsItsScheduleAndRecordsItsSegment) {
  const Scratch scratch;
  const Overrides decay = {"train.schedule.decay=linear", "train.schedule.final_factor=0.1"};
  Experiment shorter = tiny(c10::kCPU, decay), longer = shorter;
  shorter.train.steps = 7;
  longer.train.schedule.steps = 7;
  const abrupt::Run run = resume(train(shorter, scratch / "extended"), 12);
  expect_same(run, train(longer, scratch / "whole"));
  EXPECT_EQ(run.record()["stretches"][1]["from_step"], 7);
  EXPECT_EQ(train_or_resume(shorter, run.folder()).last_checkpoint(), 12);
  EXPECT_TRUE(refuses([&] { resume(run, 3); }, "is at step 12 already"));
}

TEST(Trainer, NeverOverwritesAndWritesNothingWhenItRefuses) {
  const Scratch scratch;
  train(tiny(c10::kCPU), scratch / "run");
  write_file(scratch / "notes/thesis.tex", "years of work");
  EXPECT_TRUE(refuses([&] { train(tiny(c10::kCPU), scratch / "run"); }, "holds a run already"));
  EXPECT_TRUE(refuses([&] { train(tiny(c10::kCPU), scratch / "notes"); }, "holds thesis.tex"));
  EXPECT_TRUE(
      refuses([&] { train_or_resume(tiny(c10::kCPU, {"seed=1"}), scratch / "run"); }, "seed is 0 there and 1 here"));
  EXPECT_TRUE(
      refuses([&] { train(tiny(c10::kCPU, {"model.width=3e6"}), scratch / "new"); }, "GB of memory, but cpu has"));
  EXPECT_TRUE(refuses([&] { train(test::tiny_experiment({"device=cuda:99"}), scratch / "new"); }, "CUDA devices"));
  EXPECT_FALSE(exists(scratch / "new"));
  EXPECT_TRUE(refuses([&] { abrupt::Run(scratch / "run").model_at(5); }, "no checkpoint at step 5; it has 0, 6, 12"));
}

}  // namespace
}  // namespace abrupt
