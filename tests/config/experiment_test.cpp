#include "abrupt/config/experiment.hpp"

#include "config/cadence.hpp"
#include "support/refusal.hpp"
#include "support/tiny.hpp"

namespace abrupt {
namespace {

using test::refuses;
using test::tiny_experiment;

Json types_only() {
  return Json::parse(
      R"({"task": {"type": "matrix_completion"}, "model": {"type": "bert"}, "optimizer": {"type": "swan"}})");
}

TEST(Config, NeedsOnlyItsTypesAndComesBackWhole) {
  const Json whole = to_json(parse_experiment(types_only()));
  EXPECT_EQ(whole["model"]["mlp_width"], 3072);
  EXPECT_EQ(whole["optimizer"]["fallback"]["type"], "adam");
  EXPECT_EQ(whole["optimizer"]["fallback"]["learning_rate"], 1e-3);
  EXPECT_EQ(whole["drops"][0]["metric"], "loss_masked");
  EXPECT_EQ(to_json(parse_experiment(whole)), whole);
  for (const std::string section : {"task", "model", "optimizer"}) {
    Json config = types_only();
    config.erase(section);
    EXPECT_TRUE(refuses([&] { parse_experiment(config); }, section + ".type is missing"));
  }
}

TEST(Config, MistakesAreRefusedByPathAndValue) {
  const std::map<std::string, std::string> messages = {
      {"model.heads=5", "model.heads is 5, which does not divide model.width (18)"},
      {"optimizer.learing_rate=1", "unknown key optimizer.learing_rate; did you mean learning_rate?"},
      {"optimizer.lr=1", "did you mean learning_rate?"},
      {"optimiser.type=sgd", "unknown key optimiser; did you mean optimizer?"},
      {"optimizer.type=adan", "did you mean adam?"},
      {"optimizer.fallback.type=swan", "only the blocks' matrices"},
      {R"(optimizer={"type": "swan", "sequential": true, "beta": 0.8, "iterations": 14})", "at most 13"},
      {"train.steps=2.5", "train.steps is 2.5, but must be a whole number"},
      {"train.steps=ten", "train.steps is \"ten\", but must be a whole number"},
      {"train.steps=true", "must be a whole number"},
      {"train.eval_every=0", "must be at least 1"},
      {"train.eval_every=[1, -2]", "train.eval_every[1] is -2"},
      {"train.freeze=[\"atention\"]", "did you mean attention?"},
      {"train.freeze=[\"*\"]", "nothing to train"},
      {"seed=-1", "seed is -1"},
      {"seed=18446744073709551616", "must be an exact integer"},
      {"task.mask_probability=1.5", "must be at most 1"},
      {"task.rank=4", "more than a 3 × 5 matrix can have"},
      {"task=3", "task is 3, but must be an object"},
      {"model.tied_readout=true", "2002 tokens and 1 outputs"},
      {"model.init_std.mlp=1", "has no keys"},
      {"device=gpu", "must be one of auto, cpu, cuda, cuda:N"},
      {R"(drops=[{"metric": "loss_maskd"}])", "did you mean loss_masked?"},
      {"seed", "write path.to.key=VALUE"},
  };
  for (const auto& entry : messages) EXPECT_TRUE(refuses([&] { tiny_experiment({entry.first}); }, entry.second));
}

TEST(Config, TakesWholeNumbersHoweverTheyAreWritten) {
  const Experiment experiment =
      tiny_experiment({"train.steps=1e3", "train.batch_size=8.0", "seed=18446744073709551615"});
  EXPECT_EQ(experiment.train.steps, 1000);
  EXPECT_EQ(experiment.train.batch_size, 8);
  EXPECT_EQ(experiment.seed, UINT64_MAX);
}

TEST(Config, ANewOptimizerStartsFromItsOwnDefaultsAndWhatIsSetByName) {
  const Json swan = to_json(parse_experiment(
      types_only(), {"optimizer.learning_rate=0.5", "optimizer.weight_decay=0.1", "optimizer.fallback.eps=0.25"}));
  const auto expect = [&](const Overrides& overrides, const std::string& optimizer) {
    EXPECT_EQ(parse_experiment(swan, overrides).optimizer,
              parse_experiment(swan, {"optimizer=" + optimizer}).optimizer);
  };
  expect({"optimizer.type=adamw"}, R"({"type": "adamw"})");
  expect({"optimizer.type=muon"}, R"({"type": "muon"})");
  expect({"optimizer.learning_rate=2", "optimizer.type=sgd"}, R"({"type": "sgd", "learning_rate": 2})");
  expect({"optimizer.fallback.learning_rate=2", "optimizer.type=sgd"},
         R"({"type": "sgd", "fallback": {"learning_rate": 2}})");
  expect({"optimizer.fallback.type=adamw"},
         R"({"type": "swan", "learning_rate": 0.5, "weight_decay": 0.1, "fallback": {"type": "adamw"}})");
  expect(
      {"optimizer.whitening=diagonal"},
      R"({"type": "swan", "learning_rate": 0.5, "weight_decay": 0.1, "whitening": "diagonal", "fallback": {"eps": 0.25}})");
  expect({"optimizer.type=swan", "optimizer.fallback.type=adam"}, swan["optimizer"].dump());
  EXPECT_TRUE(refuses([&] { parse_experiment(swan, {"optimizer.beta=0.6", "optimizer.type=sgd"}); }, "optimizer.beta"));
}

TEST(Config, AStructThatAProgramChangedIsCheckedAgain) {
  Experiment experiment = parse_experiment(types_only());
  experiment.model["width"] = 16;
  EXPECT_EQ(to_json(experiment)["model"]["mlp_width"], 64);
  experiment.train.batch_size = 0;
  EXPECT_TRUE(refuses([&] { to_json(experiment); }, "train.batch_size is 0"));
}

TEST(Config, TwoSpellingsOfOneModelResolveAlike) {
  const std::string alike =
      R"({"attention": 1, "mlp": 1, "token_embedding": 1, "position_embedding": 1, "readout": 1})";
  EXPECT_EQ(to_json(parse_experiment(types_only(), {"model.mlp_width=null", "model.init_std=" + alike})),
            to_json(parse_experiment(types_only(), {"model.init_std=1"})));
}

TEST(Cadence, IsAPeriodAListOrLogSpaced) {
  const auto due = [](const std::string& cadence) {
    const TrainOptions train = tiny_experiment({"train.steps=1000", "train.eval_every=" + cadence}).train;
    const DueSteps steps(train.eval_every, train);
    std::vector<int64_t> found;
    for (int64_t step = 0; step <= 1000; ++step) {
      if (steps.contains(step)) found.push_back(step);
    }
    return found;
  };
  EXPECT_EQ(due("400"), (std::vector<int64_t>{0, 400, 800}));
  EXPECT_EQ(due("[7, 3]"), (std::vector<int64_t>{0, 3, 7}));
  EXPECT_EQ(due(R"({"log": 4})"), (std::vector<int64_t>{0, 1, 10, 100, 1000}));
  EXPECT_EQ(due(R"({"log": 50})").size(), 51);
}

TEST(Schedule, WarmsUpHoldsAndDecays) {
  Schedule schedule = {
      .warmup_steps = 4, .decay = Decay::linear, .decay_fraction = 0.5, .final_factor = 0.2, .steps = {}};
  const std::map<int64_t, double> linear = {{0, 0.25}, {3, 1}, {54, 1}, {79, 0.6}, {104, 0.2}, {500, 0.2}};
  for (const auto& [step, factor] : linear) EXPECT_DOUBLE_EQ(rate_factor(schedule, step, 104), factor) << step;
  schedule = {.decay = Decay::cosine, .steps = 90};
  EXPECT_DOUBLE_EQ(rate_factor(schedule, 30, 1000), 0.75);
}

TEST(Experiment, SwansWhiteningDoesNotCarryOverToMuon) {
  const Json swan = to_json(test::tiny_experiment({R"(optimizer={"type": "swan", "beta": 0.8, "iterations": 5})"}));
  EXPECT_EQ(parse_experiment(swan, {"optimizer.type=muon"}).optimizer,
            test::tiny_experiment({R"(optimizer={"type": "muon"})"}).optimizer);
}

}  // namespace
}  // namespace abrupt
