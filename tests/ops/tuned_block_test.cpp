#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include <vector>

#include "abrupt/core/error.hpp"
#include "ops/cpu/buffer.hpp"
#include "ops/tuned.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

using Tensors = std::vector<at::Tensor>;

struct Shape {
  int64_t batch, positions, heads, head_width, mlp_width;
};

/// A block to compute. `tensors` are the input, then the weight and bias of each member of BlockWeights.
struct Case {
  BlockForm form;
  Tensors tensors;
  at::Tensor output_gradient;
};

constexpr size_t key_bias = 4;
constexpr size_t value_bias = 6;

at::Tensor run_block(const BlockForm& form, const Tensors& t, Kernels kernels = Kernels::tuned) {
  const BlockWeights weights = {{t[1], t[2]},  {t[3], t[4]},   {t[5], t[6]},   {t[7], t[8]},
                                {t[9], t[10]}, {t[11], t[12]}, {t[13], t[14]}, {t[15], t[16]}};
  return block(t[0], weights, form, Compute{.kernels = kernels});
}

Tensors leaves(const Tensors& tensors, at::ScalarType type = at::kFloat) {
  Tensors copies;
  for (const auto& tensor : tensors)
    copies.push_back(tensor.defined() ? tensor.to(type).clone().requires_grad_() : tensor);
  return copies;
}

/// The gradient of each tensor, and then the output.
Tensors results(const Case& block, const Tensors& tensors, Kernels kernels = Kernels::tuned) {
  const auto output = run_block(block.form, tensors, kernels);
  output.backward(block.output_gradient.to(output.scalar_type()));
  Tensors all;
  for (const auto& tensor : tensors) all.push_back(tensor.defined() ? tensor.grad() : tensor);
  all.push_back(output.detach());
  return all;
}

void expect_matches_definition(const Case& block) {
  const auto actual = results(block, leaves(block.tensors));
  auto expected = results(block, leaves(block.tensors, at::kDouble), Kernels::reference);
  const int64_t rows = block.tensors[0].size(0) * block.tensors[0].size(1);
  const double tolerance = test::fp32_tolerance(rows + block.tensors[0].size(2) + block.tensors[11].size(0), 4);
  for (size_t index = 0; index < actual.size(); ++index) {
    if (!expected[index].defined()) continue;
    // The keys' bias shifts all of a query's scores alike. Its gradient is zero, so it borrows a scale.
    const auto offset = index == key_bias ? expected[value_bias].abs().max().item<double>() : 0;
    EXPECT_TRUE(test::near(actual[index].to(at::kDouble) + offset, expected[index] + offset, tolerance))
        << "result " << index;
  }
}

class TunedBlock : public test::OnEachInstructionSet {
 protected:
  Case make(const Shape& shape, BlockForm form = {}, bool biases = true) {
    form.heads = shape.heads;
    const int64_t width = shape.heads * shape.head_width;
    Tensors tensors = {normal({shape.batch, shape.positions, width})};
    const auto add_map = [&](int64_t outputs, int64_t inputs) {
      tensors.push_back(normal({outputs, inputs}) / std::sqrt(inputs));
      tensors.push_back(biases ? 0.3 * normal({outputs}) : at::Tensor());
    };
    const auto add_norm = [&] {
      tensors.push_back(1 + 0.2 * normal({width}));
      tensors.push_back(biases && form.norm == NormKind::layer_norm ? 0.3 * normal({width}) : at::Tensor());
    };
    for (int map = 0; map < 4; ++map) add_map(width, width);
    add_norm();
    add_map(shape.mlp_width, width);
    add_map(width, shape.mlp_width);
    add_norm();
    return {form, tensors, normal(tensors[0].sizes())};
  }

  BlockForm random_form() {
    return {.norm = static_cast<NormKind>(between(0, 1)),
            .norm_place = static_cast<NormPlace>(between(0, 1)),
            .norm_epsilon = between(0, 1) == 0 ? 1e-12 : 1e-2,
            .activation = static_cast<Activation>(between(0, 2)),
            .causal = between(0, 1) == 1};
  }
};

INSTANTIATE_TEST_SUITE_P(, TunedBlock, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedBlock, IsNamedAfterItsInstructionSet) {
  EXPECT_EQ(block_kernels({}, {}), GetParam()->name);
  EXPECT_EQ(block_kernels({}, {.kernels = Kernels::reference}), "reference");
  EXPECT_EQ(block_kernels({}, {.precision = Precision::bf16}), "reference");
  EXPECT_EQ(block_kernels({}, {.device = c10::kCUDA}), "reference");
}

TEST_P(TunedBlock, MatchesItsDefinitionOnRandomShapesAndForms) {
  for (int trial = 0; trial < 40; ++trial) {
    const Shape shape = {between(1, 13), between(2, 37), between(1, 5), between(5, 21), between(1, 150)};
    SCOPED_TRACE(detail::concat("trial ", trial));
    at::set_num_threads(1 + trial % 3);
    const BlockForm form = random_form();
    expect_matches_definition(make(shape, form, between(0, 3) > 0));
  }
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
    expect_matches_definition(make({3, 700, 1, 12, 9}, {.causal = causal}));  // more than one chunk for a team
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
  for (const Shape& shape : {Shape{23, 13, 3, 23, 410}, Shape{3, 5, 4, 100, 800}}) {
    Case block = make(shape);
    at::set_num_threads(3);
    const auto together = run_block(block.form, leaves(block.tensors));
    at::set_num_threads(1);
    block.tensors[0] = block.tensors[0].slice(0, 2, 3);
    EXPECT_TRUE(run_block(block.form, block.tensors).equal(together.slice(0, 2, 3)));
  }
}

TEST_P(TunedBlock, FreezingSomeWeightsLeavesTheOtherGradientsAlone) {
  const Case block = make({30, 9, 3, 11, 70});
  at::set_num_threads(2);
  const auto all = results(block, leaves(block.tensors));
  for (int trial = 0; trial < 4; ++trial) {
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
  const auto exact = run_block(block.form, leaves(block.tensors, at::kDouble), Kernels::reference);
  EXPECT_TRUE(test::near(run_block(block.form, block.tensors), exact, test::fp32_tolerance(21, 4)));
}

TEST_P(TunedBlock, RefusesASecondDerivative) {
  const Case block = make({2, 5, 2, 5, 12});
  const auto tensors = leaves(block.tensors);
  const auto loss = run_block(block.form, tensors).sum();
  EXPECT_THROW(torch::autograd::grad({loss}, {tensors[0]}, {}, true, /*create_graph=*/true), Error);
}

TEST_P(TunedBlock, RefusesWeightsOfTheWrongSize) {
  Case block = make({2, 5, 2, 5, 12});
  block.tensors[13] = normal({10, 11});
  EXPECT_THROW(run_block(block.form, block.tensors), c10::Error);
}

TEST_P(TunedBlock, SteadyStepsTakeNoNewMemory) {
  const Case block = make({30, 9, 3, 11, 70});
  results(block, leaves(block.tensors));
  const int64_t after_one = cpu::pooled_bytes();
  for (int step = 0; step < 3; ++step) results(block, leaves(block.tensors));
  EXPECT_EQ(cpu::pooled_bytes(), after_one);
}

}  // namespace
}  // namespace abrupt::ops
