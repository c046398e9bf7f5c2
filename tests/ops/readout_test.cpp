#include "ops/readout.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/function.h>

#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

using Tensors = std::vector<at::Tensor>;
using TunedReadout = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedReadout, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

/// Compares the tuned output and gradients with the definition's in fp64.
void expect_matches_definition(const Tensors& inputs, const at::Tensor& gradient, double tolerance,
                               const std::function<at::Tensor(const Tensors&, Kernels)>& operation) {
  const auto results = [&](at::ScalarType type, Kernels kernels) {
    Tensors leaves;
    for (const at::Tensor& input : inputs) leaves.push_back(input.to(type).clone().requires_grad_());
    Tensors all = {operation(leaves, kernels)};
    EXPECT_EQ(all.front().grad_fn()->name().find("Tuned") != std::string::npos, kernels == Kernels::tuned);
    all.front().backward(gradient.to(type));
    for (const at::Tensor& leaf : leaves) all.push_back(leaf.grad());
    return all;
  };
  const Tensors actual = results(at::kFloat, Kernels::tuned), expected = results(at::kDouble, Kernels::reference);
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(test::near(actual[i], expected[i], tolerance)) << i;
}

TEST_P(TunedReadout, MatchesItsDefinitionOnRandomShapes) {
  for (int trial = 0; trial < 6; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const int64_t batch = between(1, 3), positions = between(1, 30), width = between(1, 70);
    const int64_t classes = many_classes + between(0, 300);
    Tensors inputs = {normal({positions, batch, width}).transpose(0, 1), normal({classes, width})};
    if (trial % 2 == 0) inputs.push_back(normal({classes}));
    expect_matches_definition(inputs, normal({batch, positions, classes}), test::fp32_tolerance(classes),
                              [](const Tensors& t, Kernels kernels) {
                                return read_out(t[0], {t[1], t.size() > 2 ? t[2] : at::Tensor()}, {.kernels = kernels});
                              });
  }
}

TEST_P(TunedReadout, InBf16RoundsItsOperandsAndNothingElse) {
  if (!cpu::has_kernels_for(Precision::bf16)) GTEST_SKIP() << "no bf16 products here";
  const auto rounded = [](const at::Tensor& tensor) { return tensor.to(at::kBFloat16).to(at::kFloat); };
  for (int trial = 0; trial < 6; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const int64_t rows = between(1, 70), width = between(1, 70), classes = many_classes + between(0, 300);
    const Tensors inputs = {normal({rows, width}), normal({classes, width}), normal({classes})};
    const auto operation = [&](const Tensors& t, Kernels kernels) {
      if (kernels == Kernels::tuned) return read_out(t[0], {t[1], t[2]}, {.precision = Precision::bf16});
      const auto operand = [&](size_t i) { return t[i] + (rounded(inputs[i]) - inputs[i]); };
      return linear(operand(0), {operand(1), t[2]}, Precision::fp32);
    };
    expect_matches_definition(inputs, rounded(normal({rows, classes})), test::fp32_tolerance(classes), operation);
  }
}

TEST_P(TunedReadout, MatchesItsDefinitionInInt16) {
  for (int trial = 0; trial < 3; ++trial) {
    at::set_num_threads(1 + trial);
    const int64_t rows = between(1, 70), width = between(1, 70), classes = many_classes + between(0, 300);
    expect_matches_definition(
        {normal({rows, width}), normal({classes, width}), normal({classes})}, normal({rows, classes}),
        test::int16_tolerance(2), [&](const Tensors& t, Kernels kernels) {
          return read_out(t[0], {t[1], t[2]}, {.precision = Precision::int16, .kernels = kernels});
        });
  }
}

TEST_P(TunedReadout, CrossEntropyMatchesItsDefinitionAtAnyOffsetAndSpread) {
  for (const auto& [offset, spread] : {std::pair{0.0, 1.0}, {-300.0, 3.0}, {300.0, 0.01}, {0.0, 1e4}}) {
    at::set_num_threads(static_cast<int>(between(1, 3)));
    const int64_t classes = many_classes + between(0, 40);
    const at::Tensor targets = at::randint(classes, {7, 3}, generator(), at::kLong).t();
    expect_matches_definition({offset + spread * normal({3, 7, classes})}, normal({3, 7}),
                              test::fp32_tolerance(classes),
                              [&](const Tensors& t, Kernels kernels) { return cross_entropy(t[0], targets, kernels); });
  }
}

TEST_P(TunedReadout, ALogitThatIsNotFiniteReachesTheLoss) {
  for (const double bad : {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
    for (const int64_t place : {int64_t{0}, int64_t{77}, many_classes}) {
      const at::Tensor logits = normal({1, many_classes + 1});
      logits[0][place].fill_(bad);
      EXPECT_FALSE(cross_entropy(logits, at::full({1}, 5, at::kLong), Kernels::tuned).isfinite().item<bool>());
    }
  }
}

TEST_P(TunedReadout, RefusesATargetBeyondTheClasses) {
  for (const int64_t target : {int64_t{-1}, many_classes}) {
    EXPECT_THROW(cross_entropy(at::zeros({1, many_classes}), at::full({1}, target, at::kLong), Kernels::tuned),
                 c10::Error);
  }
}

}  // namespace
}  // namespace abrupt::ops
