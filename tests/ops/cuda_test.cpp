#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

#include "abrupt/core/error.hpp"
#include "ops/adam.hpp"
#include "ops/block_cases.hpp"
#include "ops/cuda/block.hpp"
#include "ops/readout.hpp"
#include "ops/whitening.hpp"

// On a GPU, and on the emulator of tests/cuda/, these test the kernels. Elsewhere they test how the operations are put
// together.

namespace abrupt::ops {
namespace {

using namespace test::blocks;

class GpuOps : public test::OnEachDevice, public test::Draws {
 protected:
  static Compute compute(Precision precision) { return {device(), precision, Kernels::fused}; }

  /// Compares an operation's outputs and gradients with those that it gives in fp64 on the CPU, where it runs as its
  /// definition. Both get the same numbers, so only the operation's own roundings count.
  void expect_matches_in_fp64(const Tensors& inputs, const std::function<Tensors(const Tensors&)>& operation,
                              double tolerance) {
    Tensors ours, exact;
    for (const at::Tensor& input : inputs) {
      ours.push_back(input.to(device()).clone().requires_grad_());
      exact.push_back(input.to(at::kDouble).requires_grad_());
    }
    const Tensors outputs = operation(ours), expected = operation(exact);
    Tensors gradients, exact_gradients;
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(test::near(outputs[i], expected[i], tolerance)) << "output " << i;
      gradients.push_back(normal(outputs[i].sizes()).to(outputs[i].options()));
      exact_gradients.push_back(gradients.back().to(expected[i].options()));
    }
    torch::autograd::backward(outputs, gradients);
    torch::autograd::backward(expected, exact_gradients);
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(test::near(ours[i].grad(), exact[i].grad(), tolerance)) << "gradient " << i;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, GpuOps, testing::ValuesIn(test::device_names()),
                         [](const auto& test) { return test.param; });

TEST_P(GpuOps, TheBlockMatchesItsDefinitionOnRandomShapesAndForms) {
  for (int trial = 0; trial < 24; ++trial) {
    SCOPED_TRACE(detail::concat("trial ", trial));
    const int64_t unit = trial % 4 == 3 ? 1 : 4;  // other widths run as the definitions
    const Shape shape = {between(1, 13), between(2, 37), between(1, 5), unit * between(4, 9), unit * between(4, 70)};
    const Precision precision = trial % 3 == 2 ? Precision::bf16 : Precision::fp32;
    BlockForm form = random_form(*this);
    // Rounding to bf16 moves some inputs across ReLU's kink, which no tolerance covers.
    if (precision == Precision::bf16 && form.activation == Activation::relu) form.activation = Activation::gelu;
    expect_matches_definition(random_case(*this, shape, form, between(0, 3) > 0), compute(precision));
  }
}

TEST_P(GpuOps, TheBlockMatchesItsDefinitionWithAnyOfLlamasParts) {
  for (int trial = 0; trial < 18; ++trial) {
    SCOPED_TRACE(detail::concat("trial ", trial));
    const int64_t key_heads = between(1, 3), positions = trial < 3 ? 300 : between(2, 37);
    const Shape shape = {between(1, 4), positions, key_heads * between(1, 3), 4 * between(4, 9), 4 * between(4, 70)};
    const Precision precision = trial % 3 == 2 ? Precision::bf16 : Precision::fp32;
    const BlockForm form = precision == Precision::bf16 ? llama_form(key_heads) : random_form(*this, key_heads);
    expect_matches_definition(random_case(*this, shape, form, between(0, 1) > 0), compute(precision));
  }
}

TEST_P(GpuOps, TheDefaultBlockMatchesItsDefinitionAndRepeats) {
  for (const BlockForm& form : {BlockForm{}, llama_form(2)}) {
    const Case block = random_case(*this, {3, 150, 4, 16, 40}, form);
    for (const Precision precision : {Precision::fp32, Precision::bf16}) {
      const Compute by_default = {device(), precision};
      expect_matches_definition(block, by_default);
      const auto again = [&] {
        Tensors all = results(block, leaves(block.tensors, at::kFloat, device()), by_default);
        std::erase_if(all, [](const at::Tensor& tensor) { return !tensor.defined(); });  // an RMS norm's bias
        return all;
      };
      EXPECT_TRUE(std::ranges::equal(again(), again(), &at::Tensor::equal));
    }
  }
}

TEST_P(GpuOps, TheBlockMatchesItsDefinitionAtThePapersWidthAndOnLongSequences) {
  for (const Shape& shape : {Shape{2, 49, 8, 96, 1100}, Shape{1, 300, 2, 16, 40}}) {
    expect_matches_definition(random_case(*this, shape), compute(Precision::fp32));
  }
}

TEST_P(GpuOps, TheBlockRepeatsBitForBitOnShortAndLongSequences) {
  const Case short_block = random_case(*this, {90, 20, 3, 24, 72}), long_block = random_case(*this, {1, 700, 2, 16, 8});
  for (const auto& [block, precision] : {std::pair{short_block, Precision::fp32},
                                         {short_block, Precision::bf16},
                                         {long_block, Precision::fp32},
                                         {long_block, Precision::bf16}}) {
    const auto first = results(block, leaves(block.tensors, at::kFloat, device()), compute(precision));
    const auto second = results(block, leaves(block.tensors, at::kFloat, device()), compute(precision));
    for (size_t index = 0; index < first.size(); ++index) EXPECT_TRUE(first[index].equal(second[index])) << index;
  }
}

TEST_P(GpuOps, ANanAnywhereReachesTheBlocksOutput) {
  for (const auto activation : {Activation::gelu, Activation::gelu_tanh, Activation::relu}) {
    const Case block = random_case(*this, {2, 5, 2, 8, 12}, {.activation = activation});
    for (size_t index = 0; index < block.tensors.size(); ++index) {
      const Tensors tensors = leaves(block.tensors, at::kFloat, device());
      tensors[index].detach().view(-1)[3].fill_(std::numeric_limits<double>::quiet_NaN());
      EXPECT_TRUE(run_block(block.form, tensors, compute(Precision::fp32)).isnan().any().item<bool>()) << index;
    }
  }
}

TEST_P(GpuOps, AttentionMatchesItsDefinitionOnRandomShapes) {
  for (int trial = 0; trial < 24; ++trial) {
    const bool bf16 = trial % 2 == 1;
    const int64_t positions = between(1, 110), head_width = 4 * between(1, 32);
    const BlockForm form = {.heads = between(1, 3), .causal = between(0, 1) == 1};
    SCOPED_TRACE(detail::concat("trial ", trial, ": ", positions, " positions, head width ", head_width));
    const at::Tensor input = normal({between(1, 3), positions, 3 * form.heads * head_width});
    // Scores, the pattern, its gradient and the result may each be rounded.
    expect_matches_in_fp64(
        {bf16 ? input.to(at::kBFloat16) : input},
        [&](const Tensors& inputs) { return Tensors{cuda::attend(inputs[0], form, Kernels::fused)}; },
        bf16 ? test::bf16_tolerance(4) : test::fp32_tolerance(positions + head_width, 2));
  }
}

TEST_P(GpuOps, ActivationsMatchTheirDefinitionsOnRandomShapes) {
  for (int trial = 0; trial < 16; ++trial) {
    const bool bf16 = trial % 2 == 1, gated = trial / 2 % 2 == 1;
    const int64_t rows = trial < 4 ? 4000 : between(1, 900), width = (gated ? 8 : 4) * between(1, trial < 4 ? 9 : 99);
    SCOPED_TRACE(detail::concat("trial ", trial, ": ", rows, " × ", width));
    expect_matches_in_fp64(
        {(3 * normal({rows, width})).to(bf16 ? at::kBFloat16 : at::kFloat), normal({width})},
        [&](const Tensors& inputs) {
          return Tensors{
              cuda::add_and_activate(inputs[0], inputs[1], static_cast<Activation>(trial / 4), gated, Kernels::fused)};
        },
        bf16 ? test::bf16_tolerance(1) : test::fp32_tolerance(rows + width));
  }
}

TEST_P(GpuOps, RotationMatchesItsDefinitionOnRandomShapes) {
  for (int trial = 0; trial < 8; ++trial) {
    const bool bf16 = trial % 2 == 1;
    const int64_t positions = between(1, 40), heads = between(2, 7), turned_heads = between(1, heads - 1);
    const int64_t head_width = 16 * between(1, 5);
    const BlockForm form = {.rotary_fraction = trial < 4 ? 1 : 0.5};
    SCOPED_TRACE(detail::concat("trial ", trial));
    const at::Tensor turns = rotary_turns(positions, head_width, form, c10::kCPU);
    expect_matches_in_fp64(
        {normal({between(1, 3), positions, heads, head_width}).to(bf16 ? at::kBFloat16 : at::kFloat)},
        [&](const Tensors& inputs) {
          return Tensors{cuda::rotate_first(inputs[0], turned_heads, turns.to(inputs[0].device()), Kernels::fused)};
        },
        bf16 ? test::bf16_tolerance(1) : test::fp32_tolerance(2));
  }
}

TEST_P(GpuOps, CrossEntropyMatchesItsDefinitionAtAnyNumberOfClasses) {
  for (const int64_t classes : {2, 33, 2048, 5003}) {
    SCOPED_TRACE(detail::concat(classes, " classes"));
    const at::Tensor logits = 5 * normal({2, 3, classes}) + 20, targets = normal(logits.sizes()).argmax(-1);
    if (classes > 2) logits[0][0][(targets[0][0].item<int64_t>() + 1) % classes].fill_(-INFINITY);
    expect_matches_in_fp64(
        {logits},
        [&](const Tensors& inputs) { return Tensors{cuda::cross_entropy(inputs[0], targets.to(inputs[0].device()))}; },
        test::fp32_tolerance(classes + 40));  // the exponent of a probability has the rounding of logits up to 40
  }
}

TEST_P(GpuOps, ALargeReadoutMatchesItsDefinition) {
  const auto operation = [&](const Tensors& inputs) {
    const bool exact = inputs[0].scalar_type() == at::kDouble;
    return Tensors{read_out(inputs[0], {inputs[1], inputs[2]},
                            exact ? Compute{.kernels = Kernels::reference} : compute(Precision::bf16))};
  };
  expect_matches_in_fp64({normal({2, 5, 24}), normal({many_classes + 3, 24}), normal({many_classes + 3})}, operation,
                         test::bf16_tolerance(3));
}

TEST_P(GpuOps, NormsMatchTheirDefinitionOnRandomShapes) {
  for (int trial = 0; trial < 12; ++trial) {
    const bool bf16 = trial % 2 == 1;
    const int64_t rows = between(1, trial < 4 ? 2000 : 30), width = 4 * between(2, trial < 4 ? 60 : 1024);
    SCOPED_TRACE(detail::concat("trial ", trial, ": ", rows, " × ", width));
    const BlockForm form = random_form(*this);
    Tensors inputs = {normal({rows, width}) + 1, normal({rows, width}).to(bf16 ? at::kBFloat16 : at::kFloat),
                      normal({width}), normal({width})};
    if (form.norm == NormKind::layer_norm) inputs.push_back(normal({width}));
    const auto operation = [&](const Tensors& t) {
      const Affine norm = {t[3], t.size() > 4 ? t[4] : at::Tensor()};
      const auto [stream, operand] =
          cuda::add_and_normalize(t[0], {t[1], t[2]}, norm, form, t[1].scalar_type(), Kernels::fused);
      return Tensors{stream, operand};
    };
    expect_matches_in_fp64(inputs, operation, bf16 ? test::bf16_tolerance(1) : test::fp32_tolerance(rows + width));
  }
}

TEST_P(GpuOps, AdamMatchesItsDefinitionOnManyTensors) {
  constexpr int steps = 3;
  std::vector<AdamTensors> ours, exact;
  for (int i = 0; i < 170; ++i) {
    const at::Tensor weight = normal({between(8, 3000)}), gradient = 0.01 * normal(weight.sizes());
    const auto copy = [&](c10::Device place, at::ScalarType type) -> AdamTensors {
      const at::Tensor value = weight.to(place, type).clone();
      return {value, gradient.to(place, type), at::zeros_like(value), at::zeros_like(value)};
    };
    ours.push_back(copy(device(), at::kFloat));
    exact.push_back(copy(c10::kCPU, at::kDouble));
  }
  for (int count = 1; count <= steps; ++count) {
    adam_update(ours, {0.3, 0.9, 0.99, 1e-3, count}, Kernels::fused);
    adam_update(exact, {0.3, 0.9, 0.99, 1e-3, count}, Kernels::reference);
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    for (const auto member : {&AdamTensors::weight, &AdamTensors::mean, &AdamTensors::mean_square}) {
      EXPECT_TRUE(test::near(ours[i].*member, exact[i].*member, test::fp32_tolerance(steps))) << i;
    }
  }
}

TEST_P(GpuOps, UnitRmsMatchesItsDefinitionAtAnyScale) {
  for (const double scale : {1e-30, 1e-20, 1.0, 1e20, 5e37}) {
    const auto values = scale * normal({3, between(2, 9), between(1, 6000)});
    values[1][1].zero_();
    EXPECT_TRUE(test::near(rows_to_unit_rms(values.to(device()), Kernels::fused),
                           rows_to_unit_rms(values.to(at::kDouble), Kernels::reference),
                           test::fp32_tolerance(values.size(2))))
        << scale;
  }
}

}  // namespace
}  // namespace abrupt::ops
