#include "io/json_files.hpp"
#include "support/refusal.hpp"
#include "support/scratch.hpp"
#include "support/tiny.hpp"

namespace abrupt {
namespace {

using test::tiny_experiment;

Json model_of(const Experiment& experiment) { return to_json(experiment)["model"]; }

TEST(Presets, Gpt2TiesItsReadoutOnlyIfThatGivesTokens) {
  const Json on_tokens = model_of(tiny_experiment({"model.type=gpt2", "task.type=histogram"}));
  EXPECT_EQ(on_tokens["tied_readout"], true);
  EXPECT_EQ(on_tokens["readout_bias"], false);
  const Json on_numbers = model_of(tiny_experiment({"model.type=gpt2"}));
  EXPECT_EQ(on_numbers["tied_readout"], false);
  EXPECT_EQ(on_numbers["readout_bias"], true);
}

TEST(Presets, ANewTypeOnAResolvedConfigOrOnTheStructIsAsIfItHadBeenWritten) {
  const test::Scratch scratch;
  const Overrides bert = {"model.activation=relu"}, gpt2 = {"model.activation=relu", "model.type=gpt2"};
  for (const auto& [from, to] : {std::pair{bert, gpt2}, {gpt2, bert}}) {
    Experiment experiment = tiny_experiment(from);
    const Json expected = model_of(tiny_experiment(to));
    const std::string type = expected["type"];
    EXPECT_EQ(expected["activation"], "relu");
    EXPECT_EQ(expected["norm_place"], type == "gpt2" ? "pre" : "post");
    EXPECT_EQ(model_of(parse_experiment(to_json(experiment), {"model.type=" + type})), expected);
    write_json(scratch / "config.json", to_json(experiment));
    write_json(scratch / "changed.json", {{"extends", "config.json"}, {"model", {{"type", type}}}});
    EXPECT_EQ(model_of(load_experiment(scratch / "changed.json")), expected);
    for (Experiment changed : {experiment, parse_experiment(to_json(experiment))}) {
      changed.model["type"] = type;
      EXPECT_EQ(model_of(changed), expected);
    }
  }
}

TEST(Presets, AKeyThatIsSetBesideTheTypeWinsInAnyOrder) {
  const Json resolved = to_json(tiny_experiment());
  for (const Overrides& overrides :
       {Overrides{"model.causal=false", "model.type=gpt2"}, Overrides{"model.type=gpt2", "model.causal=false"}}) {
    const Json model = model_of(parse_experiment(resolved, overrides));
    EXPECT_EQ(model["causal"], false);
    EXPECT_EQ(model["norm_place"], "pre");
  }
}

TEST(Presets, AProgramBuildsGpt2ByItsTypeAndCanThenUntieIt) {
  const Dimensions dimensions = {.vocabulary = 11, .positions = 5, .outputs = 11};
  const auto count = [&](const ModelOptions& options) {
    const Model model(options, dimensions);
    int64_t sum = 0;
    for (const Parameter& parameter : model.parameters()) sum += parameter.value.numel();
    return sum;
  };
  ModelOptions options;
  options.type = "gpt2";
  options.layers = 1;
  constexpr int64_t gpt2_small_block = 7'087'872, tied = gpt2_small_block + (11 + 5 + 2) * 768;
  EXPECT_EQ(count(options), tied);
  options = with_preset(options, "gpt2", dimensions);
  options.tied_readout = false;
  EXPECT_EQ(count(options), tied + 11 * 768);
  options.type = "gpt";
  EXPECT_TRUE(test::refuses([&] { count(options); }, "did you mean gpt2?"));
}

}  // namespace
}  // namespace abrupt
