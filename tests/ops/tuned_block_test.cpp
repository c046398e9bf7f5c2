#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include <vector>

#include "abrupt/core/error.hpp"
#include "ops/block.hpp"
#include "ops/block_cases.hpp"
#include "ops/cpu/buffer.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

using namespace test::blocks;

bool runs_on_kernels(const Case& block) {
  return run_block(block.form, leaves(block.tensors), {}, block.edit).grad_fn()->name().find("TunedBlock") !=
         std::string::npos;
}

class TunedBlock : public test::OnEachInstructionSet {
 protected:
  Case make(const Shape& shape, const BlockForm& form = {}, bool biases = true) {
    return random_case(*this, shape, form, biases);
  }
};

INSTANTIATE_TEST_SUITE_P(, TunedBlock, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedBlock, IsNamedAfterItsInstructionSet) {
  const std::string name = GetParam()->name;
  EXPECT_EQ(block_kernels({}, {}), name == "amx" ? "avx512" : name);
  EXPECT_EQ(block_kernels({}, {.kernels = Kernels::reference}), "reference");
  EXPECT_EQ(block_kernels({}, {.precision = Precision::bf16}),
            cpu::has_kernels_for(Precision::bf16) ? name : "reference");
  EXPECT_EQ(block_kernels({}, {.device = c10::kCUDA}), "libtorch");
}

TEST_P(TunedBlock, MatchesItsDefinitionOnRandomShapesAndForms) {
  for (int trial = 0; trial < 40; ++trial) {
    const Shape shape = {between(1, 13), between(2, 37), between(1, 5), between(5, 21), between(1, 150)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    const BlockForm form = random_form(*this);
    expect_matches_definition(make(shape, form, between(0, 3) > 0));
  }
}

TEST_P(TunedBlock, MatchesItsDefinitionWithAnyOfLlamasParts) {
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t key_heads = between(1, 3);
    const Shape shape = {between(1, 9), between(2, 70), key_heads * between(1, 3), 2 * between(3, 19), between(1, 150)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    const BlockForm form = random_form(*this, key_heads);
    const Case block = make(shape, form, between(0, 1) > 0);
    expect_matches_definition(block);
    EXPECT_TRUE(runs_on_kernels(block)) << "the definition ran in place of the kernels";
  }
}

TEST_P(TunedBlock, MatchesItsDefinitionWithAnyPartsOfPythiaQwenOlmoAndMistral) {
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t key_heads = between(1, 2);
    const Shape shape = {between(1, 5),
                         between(2, trial % 4 == 0 ? 200 : 70),
                         key_heads * between(1, 2),
                         4 * between(4, 9),
                         between(16, 90),
                         between(16, 70)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    BlockForm form = random_form(*this, key_heads);
    form.activation = Activation::silu;
    form.norm_place = static_cast<NormPlace>(between(0, 2));
    form.parallel_branches = form.norm_place != NormPlace::post && between(0, 1) == 1;
    form.query_key_norm = static_cast<QueryKeyNorm>(between(0, 2));
    form.rotary_fraction = between(0, 1) == 0 ? 0.5 : 1;
    if (form.causal && between(0, 2) > 0) form.attention_window = between(2, shape.positions + 1);
    const Case block = make(shape, form, between(0, 1) > 0);
    expect_matches_definition(block);
    if (cpu::has_kernels_for(Precision::bf16)) expect_matches_definition(block, {.precision = Precision::bf16});
    EXPECT_TRUE(runs_on_kernels(block)) << "the definition ran in place of the kernels";
  }
}

TEST_P(TunedBlock, ComputedAgainGivesTheSameBits) {
  for (const Kernels kernels : {Kernels::tuned, Kernels::reference}) {
    const Case block = make({3, 19, 4, 6, 40}, llama_form(2));
    const auto kept = results(block, leaves(block.tensors), {.kernels = kernels});
    const auto tensors = leaves(block.tensors);
    tensors[3].requires_grad_(false);
    const auto again = results(block, tensors, {.kernels = kernels, .recompute = true});
    for (size_t index = 0; index < kept.size(); ++index) {
      EXPECT_TRUE(index == 3 || !kept[index].defined() ? !again[index].defined() : again[index].equal(kept[index]))
          << index;
    }
  }
}

TEST_P(TunedBlock, MatchesItsDefinitionOnALlamaWhoseProductsTheThreadsShare) {
  at::set_num_threads(3);
  expect_matches_definition(make({2, 67, 6, 64, 700}, llama_form(2), false));
}

TEST_P(TunedBlock, MatchesItsDefinitionInBf16) {
  if (!cpu::has_kernels_for(Precision::bf16)) GTEST_SKIP() << "no bf16 products here";
  const Compute bf16 = {.precision = Precision::bf16};
  for (int trial = 0; trial < 30; ++trial) {
    const Shape shape = {between(1, 13), between(2, 37), between(1, 5), between(16, 37), between(16, 150)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    BlockForm form = random_form(*this);
    // Rounding to bf16 moves some inputs across ReLU's kink, which no tolerance covers.
    if (form.activation == Activation::relu) form.activation = Activation::gelu;
    expect_matches_definition(make(shape, form, between(0, 3) > 0), bf16);
  }
  const Case large = make({2, 17, 4, 96, 1101});
  expect_matches_definition(large, bf16);
  EXPECT_FALSE(run_block(large.form, large.tensors, bf16).equal(run_block(large.form, large.tensors)));
}

TEST_P(TunedBlock, MatchesItsDefinitionOnLlamasInBf16) {
  if (!cpu::has_kernels_for(Precision::bf16)) GTEST_SKIP() << "no bf16 products here";
  for (int trial = 0; trial < 12; ++trial) {
    const int64_t key_heads = between(1, 3);
    const Shape small = {between(1, 9), between(2, 70), key_heads * between(1, 3), 2 * between(8, 19),
                         between(16, 150)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    expect_matches_definition(make(trial == 2 ? Shape{2, 67, 6, 64, 701} : small, llama_form(key_heads), false),
                              {.precision = Precision::bf16});
  }
}

TEST_P(TunedBlock, MatchesItsDefinitionInInt16) {
  const Compute int16 = {.precision = Precision::int16};
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t key_heads = between(1, 3);
    const Shape shape = {between(1, 13), between(2, 37), key_heads * between(1, 2), 2 * between(8, 19),
                         between(16, 150)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    BlockForm form = trial % 2 == 0 ? random_form(*this) : llama_form(key_heads);
    if (form.activation == Activation::relu) form.activation = Activation::gelu;  // as in bf16
    expect_matches_definition(make(shape, form, between(0, 3) > 0), int16);
  }
  const Case large = make({2, 17, 4, 96, 1101});
  expect_matches_definition(large, int16);
  EXPECT_FALSE(run_block(large.form, large.tensors, int16).equal(run_block(large.form, large.tensors)));
}

TEST_P(TunedBlock, MatchesItsDefinitionOnBertsOfEverySize) {
  int threads = 0;
  for (const Shape& shape : {Shape{25, 16, 4, 16, 256}, Shape{5, 49, 8, 8, 256}, Shape{3, 49, 8, 16, 512},
                             Shape{2, 17, 4, 96, 1100}, Shape{700, 3, 3, 1, 5}}) {
    SCOPED_TRACE(detail::concat("head width ", shape.head_width));
    at::set_num_threads(1 + ++threads % 3);
    expect_matches_definition(make(shape));
  }
}

TEST_P(TunedBlock, MatchesItsDefinitionOnLongSequences) {
  at::set_num_threads(2);
  for (const bool causal : {false, true}) {
    expect_matches_definition(make({1, 203, 2, 19, 40}, {.causal = causal}));
    expect_matches_definition(make({2, 128, 1, 70, 9}, {.causal = causal}));
    expect_matches_definition(make({3, 700, 1, 12, 9}, {.causal = causal}));  // more than one chunk for a thread group
  }
}

TEST_P(TunedBlock, GradientsMatchFiniteDifferences) {
  const Case block = make({3, 7, 2, 5, 23});
  const auto gradients = results(block, leaves(block.tensors));
  // A central difference errs by step² and by epsilon / step, which balance at the cube root of epsilon.
  const double step = std::cbrt(std::numeric_limits<float>::epsilon());
  for (size_t index = 0; index < block.tensors.size(); ++index) {
    const auto direction = normal(block.tensors[index].sizes()) / std::sqrt(block.tensors[index].size(-1));
    const auto loss_at = [&](double distance) {
      Tensors moved = block.tensors;
      moved[index] = moved[index] + distance * direction;
      return (run_block(block.form, moved).to(at::kDouble) * block.output_gradient).sum().item<double>();
    };
    EXPECT_NEAR((gradients[index] * direction).sum().item<double>(), (loss_at(step) - loss_at(-step)) / (2 * step),
                4 * step * step * block.output_gradient.norm().item<double>())
        << "tensor " << index;
  }
}

TEST_P(TunedBlock, RepeatsBitForBit) {
  const Case block = make({31, 9, 3, 11, 70});
  at::set_num_threads(3);
  const auto first = results(block, leaves(block.tensors));
  const auto second = results(block, leaves(block.tensors));
  for (size_t index = 0; index < first.size(); ++index) EXPECT_TRUE(first[index].equal(second[index])) << index;
}

TEST_P(TunedBlock, OutputDependsOnNeitherBatchNorThreadsNorGradMode) {
  for (Case block : {make({23, 13, 3, 23, 410}), make({3, 5, 4, 100, 800}), make({7, 21, 6, 22, 410}, llama_form(2))}) {
    at::set_num_threads(3);
    const auto together = run_block(block.form, leaves(block.tensors));
    at::set_num_threads(1);
    block.tensors[0] = block.tensors[0].slice(0, 2, 3);
    EXPECT_TRUE(run_block(block.form, block.tensors).equal(together.slice(0, 2, 3)));
  }
}

TEST_P(TunedBlock, FreezingSomeWeightsLeavesTheOtherGradientsAlone) {
  at::set_num_threads(2);
  for (int trial = 0; trial < 8; ++trial) {
    const Case block =
        trial < 4 ? make({30, 9, 3, 11, 70}) : make({30, 9, 3, 12, 70}, {.key_heads = 1, .gated_mlp = true});
    const auto all = results(block, leaves(block.tensors));
    const auto tensors = leaves(block.tensors);
    for (const auto& tensor : tensors) tensor.requires_grad_(between(0, 1) == 1);
    const auto some = results(block, tensors);
    for (size_t index = 0; index < tensors.size(); ++index) {
      EXPECT_TRUE(tensors[index].requires_grad() ? some[index].equal(all[index]) : !some[index].defined()) << index;
    }
  }
}

TEST_P(TunedBlock, TakesViewsThatAreNotContiguous) {
  Case block = make({4, 6, 2, 5, 12});
  for (auto* tensor : {&block.tensors[0], &block.tensors[1], &block.tensors[11], &block.output_gradient}) {
    *tensor = tensor->mT().contiguous().mT();
  }
  expect_matches_definition(block);
}

TEST_P(TunedBlock, AnyValueThatIsNotFiniteReachesTheOutput) {
  for (const auto activation : {Activation::gelu, Activation::gelu_tanh, Activation::relu}) {
    const Case block = make({2, 5, 2, 5, 12}, {.activation = activation});
    for (size_t index = 0; index < block.tensors.size(); ++index) {
      for (const double bad : {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
        Tensors tensors = block.tensors;
        tensors[index] = tensors[index].clone();
        tensors[index].view(-1)[3].fill_(bad);
        EXPECT_FALSE(run_block(block.form, tensors).isfinite().all().item<bool>()) << bad << " in tensor " << index;
      }
    }
  }
}

TEST_P(TunedBlock, SurvivesScoresFarBeyondTheRangeOfExp) {
  Case block = make({2, 21, 2, 9, 12});
  block.tensors[1] = 1e5 * block.tensors[1];
  const auto exact = run_block(block.form, leaves(block.tensors, at::kDouble), reference());
  EXPECT_TRUE(test::near(run_block(block.form, block.tensors), exact, test::fp32_tolerance(21, 4)));
}

TEST_P(TunedBlock, HasTheSecondDerivativeOfItsDefinition) {
  const Case block = make({2, 5, 2, 5, 12});
  const auto second_derivative = [&](at::ScalarType type) {
    const Tensors tensors = leaves(block.tensors, type);
    const at::Tensor output = run_block(block.form, tensors);
    const at::Tensor slope =
        torch::autograd::grad({output}, {tensors[0]}, {block.output_gradient.to(type)}, true, true)[0];
    return torch::autograd::grad({slope.square().sum()}, {tensors[1]})[0];
  };
  EXPECT_TRUE(test::near(second_derivative(at::kFloat).to(at::kDouble), second_derivative(at::kDouble),
                         test::fp32_tolerance(32, 8)));
}

TEST_P(TunedBlock, MatchesItsDefinitionUnderEditsOfAttention) {
  for (int trial = 0; trial < 24; ++trial) {
    const Shape shape = {between(1, 9), between(2, trial % 4 == 0 ? 200 : 40), between(1, 3), between(5, 21),
                         between(1, 40)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    Case block = make(shape, random_form(*this));
    const auto drawn = [&](int64_t keys) {
      return normal(
          {between(0, 1) == 0 ? 1 : shape.batch, between(0, 1) == 0 ? 1 : shape.heads, shape.positions, keys});
    };
    if (trial % 3 != 0) {  // some keys are forbidden, but never the first
      block.edit.offsets = drawn(shape.positions);
      block.edit.offsets.slice(3, 1).masked_fill_(block.edit.offsets.slice(3, 1).lt(-1), -INFINITY);
    }
    if (trial % 3 != 1) {  // some queries keep nothing of their own pattern, and some all
      block.edit.own_share = drawn(1).add(0.5).clamp(0, 1);
      block.edit.given =
          visible_scores(drawn(shape.positions), block.form).softmax(-1).mul(block.edit.own_share.neg().add(1));
    }
    expect_matches_definition(block);
    EXPECT_TRUE(runs_on_kernels(block));
  }
}

TEST_P(TunedBlock, RefusesWeightsOfTheWrongSize) {
  Case block = make({2, 5, 2, 5, 12});
  block.tensors[13] = normal({10, 11});
  EXPECT_THROW(run_block(block.form, block.tensors), c10::Error);
  for (const size_t index : {3, 17}) {  // the keys, the gate
    Case llama = make({2, 5, 2, 6, 11}, llama_form(1), false);
    llama.tensors[index] = normal({12, 12});
    EXPECT_THROW(run_block(llama.form, llama.tensors), c10::Error);
  }
}

TEST_P(TunedBlock, SteadyStepsTakeNoNewMemory) {
  const Case block = make({30, 9, 3, 11, 70});
  const auto pooled_after_some_steps = [&] {
    for (int step = 0; step < 3; ++step) results(block, leaves(block.tensors));
    return cpu::pooled_bytes();
  };
  const int64_t settled = pooled_after_some_steps();
  EXPECT_EQ(pooled_after_some_steps(), settled);
}

}  // namespace
}  // namespace abrupt::ops
