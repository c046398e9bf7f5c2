#include <ATen/TensorOperators.h>
#include <c10/util/accumulate.h>

#include <set>

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/model/inference.hpp"
#include "abrupt/model/interventions.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "model/transformer/layout.hpp"
#include "support/refusal.hpp"
#include "support/tensors.hpp"
#include "support/tiny.hpp"

namespace abrupt {
namespace {

using test::near;
using test::refuses;

ABRUPT_DEVICE_SUITE(Llama);

/// Six heads of width 6, in two groups.
Model llama(c10::Device device, Overrides overrides = {}) {
  overrides.insert(overrides.begin(), {"model.type=llama", "model.width=36", "model.heads=6", "model.key_heads=2"});
  return test::tiny_model(device, overrides);
}

Batch llama_sample() { return evaluation_data(test::tiny_experiment()); }

TEST_P(Llama, RunsEachHookOnceInItsListedOrderAndComputesTheSame) {
  const Model model = llama(device());
  std::vector<std::string> seen;
  const auto note = [&](const at::Tensor& activation, const std::string& name) {
    seen.push_back(name);
    return activation;
  };
  EXPECT_TRUE(near(predict(model, llama_sample().tokens, {{"*", note}}), predict(model, llama_sample().tokens), 1e-5));
  EXPECT_EQ(seen, model.hook_names());
  EXPECT_TRUE(refuses([&] { model.hook_names("hook_pos_embed"); }, "no hook matches"));
}

TEST_P(Llama, TurnsEachPairOfHalvesByItsPositionTimesItsFrequency) {
  const Activations seen =
      record(llama(device(), {"model.rotary_base=50"}), llama_sample().tokens, {"blocks.1.attn.*"});
  for (const std::string which : {"q", "k"}) {
    const at::Tensor before = seen.at("blocks.1.attn.hook_" + which),
                     after = seen.at("blocks.1.attn.hook_rot_" + which);
    for (const auto& [position, pair] : {std::pair{0, 0}, {1, 0}, {9, 1}, {14, 2}}) {
      const auto entry = [&, p = position](const at::Tensor& heads, int index) {
        return heads.select(3, index).select(1, p);
      };
      const double angle = position * std::pow(50, -pair / 3.0);
      const at::Tensor x = entry(before, pair), y = entry(before, pair + 3);
      EXPECT_TRUE(near(entry(after, pair), x * std::cos(angle) - y * std::sin(angle), 1e-6));
      EXPECT_TRUE(near(entry(after, pair + 3), x * std::sin(angle) + y * std::cos(angle), 1e-6));
    }
  }
}

TEST_P(Llama, GatesItsHiddenUnitsWithWhatHookPreSees) {
  const Model model = llama(device());
  model.parameter("blocks.0.mlp.gate.weight").value[4].zero_();
  const Activations seen = record(model, llama_sample().tokens, {"blocks.0.mlp.*"});
  const at::Tensor gate = seen.at("blocks.0.mlp.hook_pre"), linear = seen.at("blocks.0.mlp.hook_pre_linear");
  EXPECT_FALSE(gate.select(2, 4).any().item<bool>());
  EXPECT_TRUE(near(seen.at("blocks.0.mlp.hook_post"), gate * gate.sigmoid() * linear, 1e-6));
}

TEST_P(Llama, AnInterventionOnAKeyHeadReachesItsNeighbouringQueryHeadsAlone) {
  const Model model = llama(device());
  const std::string pattern = "blocks.0.attn.hook_pattern";
  const auto pattern_under = [&](const Intervention& intervention) {
    return record(model, llama_sample().tokens, {pattern}, to_hooks({intervention}, model, llama_sample().tokens))
        .at(pattern);
  };
  const at::Tensor flattened = pattern_under(uniform(pattern, {3, 4, 5}));
  EXPECT_TRUE(near(pattern_under(zero("*.hook_k", {1})), flattened, 1e-6));
  EXPECT_TRUE(near(pattern_under(zero("*.hook_rot_k", {1})), flattened, 1e-6));
  EXPECT_TRUE(near(pattern_under(zero("*.hook_rot_q", {3, 4, 5})), flattened, 1e-6));
  EXPECT_TRUE(refuses([&] { pattern_under(zero("*.hook_v", {2})); }, "no head 2, only 0 to 1"));
}

TEST_P(Llama, HasTheReferencesGradientsOnEveryKindOfKernels) {
  const auto trained = [](const Model& model) {
    for (const Parameter& parameter : model.parameters()) parameter.value.requires_grad_();
    mean_loss(model.forward(llama_sample().tokens), llama_sample()).backward();
    return model.parameters();
  };
  const auto expected = trained(llama(c10::kCPU, {"kernels=reference"}));
  for (const char* kernels : {"kernels=tuned", "kernels=fused"}) {
    const auto actual = trained(llama(device(), {kernels}));
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(near(actual[i].value.grad(), expected[i].value.grad(), 1e-5)) << kernels << " " << actual[i].name;
    }
  }
}

TEST_P(Llama, HasNoPositionEmbeddingsToAnalyseOrTransplant) {
  const Model model = llama(device());
  const auto table = analysis::embeddings(model, model, llama_sample(), 5);
  ASSERT_EQ(table.size(), 1);
  EXPECT_EQ(table.front().at("measure"), "tokens");
  std::set<std::string> swapped;
  for (const Json& row : analysis::transplant(model, model, llama_sample()))
    swapped.insert(row.at("component").get<std::string>());
  EXPECT_EQ(swapped, (std::set<std::string>{"none", "attention", "mlp", "token_embedding", "readout", "norms"}));
}

TEST(LlamaPreset, HasTheNumberOfParametersOfSmolLm2) {
  const Dimensions dimensions = {.vocabulary = 49152, .positions = 8192, .outputs = 49152, .causal = true};
  ModelOptions options = with_preset({}, "llama", dimensions);
  options.width = 576;
  options.mlp_width = 1536;
  options.layers = 30;
  options.block.heads = 9;
  options.block.key_heads = 3;
  options.tied_readout = true;
  int64_t count = 0;
  for (const auto& [parameter, shape] : plan_parameters(options, dimensions)) count += c10::multiply_integers(shape);
  EXPECT_EQ(count, 134'515'008);
}

TEST(LlamaPreset, RefusesHeadsThatCannotBeGroupedOrTurned) {
  EXPECT_TRUE(refuses([] { llama(c10::kCPU, {"model.key_heads=4"}); },
                      "model.key_heads is 4, which does not divide model.heads (6)"));
  EXPECT_TRUE(refuses([] { llama(c10::kCPU, {"model.width=30"}); }, "even width, but model.width / model.heads is 5"));
}

}  // namespace
}  // namespace abrupt
