#include <ATen/TensorOperators.h>
#include <c10/util/accumulate.h>

#include <array>

#include "abrupt/model/inference.hpp"
#include "abrupt/model/interventions.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "model/transformer/layout.hpp"
#include "support/refusal.hpp"
#include "support/tensors.hpp"
#include "support/tiny.hpp"

namespace abrupt {
namespace {

ABRUPT_DEVICE_SUITE(Families);

/// A LLaMA with three heads of width 8, and one change. No bias is zero, and no norm's scale is one.
Model changed_llama(c10::Device device, const std::string& change, const std::string& kernels = "tuned") {
  Model model =
      test::tiny_model(device, {"model.type=llama", "model.width=24", "model." + change, "kernels=" + kernels});
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.role == Role::vector)
      parameter.value.add_(parameter.value.new_ones(parameter.value.sizes()).cumsum(0).sin(), 0.2);
  }
  return model;
}

Batch matrices() { return evaluation_data(test::tiny_experiment()); }

constexpr std::array family_changes = {"norm_place=branch_output",
                                       "parallel_branches=true",
                                       "rotary_fraction=0.5",
                                       R"(rotary_scaling={"factor": 8, "original_positions": 20})",
                                       "head_width=10",
                                       "query_key_norm=each_head",
                                       "query_key_norm=all_heads",
                                       "attention_biases=query_key_value",
                                       "attention_window=4"};

TEST_P(Families, EveryKindOfKernelsHonoursEachOptionOrDeclinesIt) {
  const auto trained = [](const Model& model) {
    for (const Parameter& parameter : model.parameters()) parameter.value.requires_grad_();
    mean_loss(model.forward(matrices().tokens), matrices()).backward();
    return model.parameters();
  };
  for (const char* change : family_changes) {
    const auto expected = trained(changed_llama(c10::kCPU, change, "reference"));
    for (const char* kernels : {"tuned", "fused"}) {
      const auto actual = trained(changed_llama(device(), change, kernels));
      for (size_t i = 0; i < actual.size(); ++i) {
        EXPECT_TRUE(test::near(actual[i].value.grad(), expected[i].value.grad(), 1e-5))
            << change << " " << kernels << " " << actual[i].name;
      }
    }
  }
}

TEST_P(Families, EachHookRunsOnceInItsListedOrder) {
  for (const char* change : family_changes) {
    const Model model = changed_llama(device(), change);
    for (const char* pattern : {"*", "*ln*"}) {
      std::vector<std::string> seen;
      const auto note = [&](const at::Tensor& activation, const std::string& name) {
        seen.push_back(name);
        return activation;
      };
      predict(model, matrices().tokens, {{pattern, note}});
      EXPECT_EQ(seen, model.hook_names(pattern)) << change;
    }
  }
}

TEST_P(Families, TheBranchesOutputsAreWhatJoinsTheResidualStream) {
  for (const char* change : {"norm_place=branch_output", "parallel_branches=true"}) {
    const Activations seen = record(changed_llama(device(), change), matrices().tokens, {"blocks.1.hook_*"});
    const auto at = [&](const std::string& name) { return seen.at("blocks.1.hook_" + name); };
    EXPECT_TRUE(test::near(at("resid_post"), at("resid_pre") + at("attn_out") + at("mlp_out"), 1e-6)) << change;
  }
}

TEST_P(Families, AWindowHoldsUnderAMaskAndUnderUniformAttention) {
  const Model model = changed_llama(device(), "attention_window=4");
  const at::Tensor tokens = matrices().tokens;
  const Inputs unmasked(tokens, {}, tokens.new_ones(tokens.sizes(), at::kBool));
  EXPECT_TRUE(test::near(predict(model, unmasked), predict(model, tokens), 1e-6));

  const std::string name = "blocks.0.attn.hook_pattern";
  const at::Tensor ninth = record(model, tokens, {name}, to_hooks({uniform(name)}, model, tokens)).at(name)[0][0][9];
  for (int64_t key = 0; key < ninth.size(0); ++key)
    EXPECT_EQ(ninth[key].item<float>(), key >= 6 && key <= 9 ? 0.25 : 0);
}

TEST(FamilyPresets, Pythia14mHasItsNumberOfParameters) {
  const Dimensions dimensions = {.vocabulary = 50304, .positions = 2048, .outputs = 50304, .causal = true};
  ModelOptions options = with_preset({}, "gpt_neox", dimensions);
  options.width = 128;
  options.layers = 6;
  options.block.heads = 4;
  int64_t count = 0;
  for (const auto& [parameter, shape] : plan_parameters(options, dimensions)) count += c10::multiply_integers(shape);
  EXPECT_EQ(count, 14'067'712);
}

TEST(FamilyPresets, APartlyTurnedModelTakesInterventionsInTraining) {
  EXPECT_NO_THROW(test::tiny_experiment({"model.type=gpt_neox", "model.width=24",
                                         R"(train.interventions=[{"hook": "*.hook_rot_q", "action": "zero"}])"}));
}

TEST(FamilyPresets, OptionsThatMakeNoModelAreRefused) {
  const auto refused = [](const std::string& change, const std::string& message) {
    return test::refuses([&] { test::tiny_experiment({change}); }, message);
  };
  EXPECT_TRUE(refused("model.type=gpt_neox", "model.rotary_fraction is 0.25, which turns 1 of a head's 6 entries"));
  EXPECT_TRUE(refused("model.attention_window=3", "but model.causal is false"));
  EXPECT_TRUE(refused("model.parallel_branches=true", "puts a norm between the branches"));
  EXPECT_TRUE(
      refused("model.rotary_scaling.low_turns=4", "model.rotary_scaling.high_turns is 4.0, but must be above 4"));
}

}  // namespace
}  // namespace abrupt
