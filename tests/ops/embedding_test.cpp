#include "ops/embedding.hpp"

#include <ATen/ops/full.h>
#include <ATen/ops/randint.h>

#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

using TunedEmbedding = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedEmbedding, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedEmbedding, MatchesItsDefinitionOnRandomShapesAndForms) {
  for (int trial = 0; trial < 24; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const int64_t vocabulary = between(2, 300), width = between(5, 150), positions = between(1, 30);
    const auto tokens = at::randint(vocabulary, {positions, between(1, 30)}, generator(), at::kLong).t();
    const auto fixed_token = between(0, 1) == 0 ? std::optional(tokens[0][0].item<int64_t>()) : std::nullopt;
    const BlockForm form = {.norm = trial % 8 == 1 ? NormKind::rms_norm : NormKind::layer_norm, .norm_epsilon = 1e-2};
    std::vector<at::Tensor> tensors = {normal({vocabulary, width}), normal({positions + between(0, 3), width})};
    for (int part = 0; part < std::min(trial % 4, 2); ++part) tensors.push_back(normal({width}));
    const auto gradient = normal({tokens.size(0), positions, width});

    const auto results = [&](at::ScalarType type, Kernels kernels) {  // the output, then each gradient
      std::vector<at::Tensor> leaves(4);
      for (size_t i = 0; i < tensors.size(); ++i) leaves[i] = tensors[i].to(type).clone().requires_grad_();
      std::vector all = {embed({tokens, {leaves[0], leaves[1], {leaves[2], leaves[3]}, fixed_token}, form, kernels})};
      all.front().backward(gradient.to(type));
      for (size_t i = 0; i < tensors.size(); ++i) all.push_back(leaves[i].grad());
      return all;
    };
    const auto actual = results(at::kFloat, Kernels::tuned), expected = results(at::kDouble, Kernels::reference);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(test::near(actual[i], expected[i], test::fp32_tolerance(tokens.numel() + width)))
          << trial << " " << i;
    }
  }
}

TEST_P(TunedEmbedding, RefusesATokenBeyondTheVocabulary) {
  const EmbeddingWeights weights = {normal({5, 3}), normal({2, 3}), {}, {}};
  for (const int token : {-1, 5})
    EXPECT_THROW(embed({at::full({1, 2}, token, at::kLong), weights, {}, Kernels::tuned}), c10::Error);
}

}  // namespace
}  // namespace abrupt::ops
