#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include "ops/adam.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

struct State {
  at::Tensor weight, mean = at::zeros_like(weight), mean_square = at::zeros_like(weight);

  void update(const at::Tensor& gradient, int64_t count, Kernels kernels) const {
    const AdamTensors tensors = {weight, gradient.to(weight.scalar_type()), mean, mean_square};
    adam_update({&tensors, 1}, {0.3, 0.9, 0.99, 1e-3, count}, kernels);
  }
};

using TunedAdam = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedAdam, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedAdam, MatchesItsDefinitionOnRandomSizes) {
  constexpr int steps = 5;
  for (int trial = 0; trial < 12; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const State tuned = {normal({between(3, 40), trial < 6 ? 1 : between(500, 1500)})};
    const State plain = {tuned.weight.to(at::kDouble)};
    for (int count = 1; count <= steps; ++count) {
      const auto gradient = normal(tuned.weight.sizes()) * 0.01;
      tuned.update(gradient, count, Kernels::tuned);
      plain.update(gradient, count, Kernels::reference);
    }
    EXPECT_TRUE(test::near(tuned.weight, plain.weight, test::fp32_tolerance(steps)));
    EXPECT_TRUE(test::near(tuned.mean, plain.mean, test::fp32_tolerance(steps)));
    EXPECT_TRUE(test::near(tuned.mean_square, plain.mean_square, test::fp32_tolerance(steps)));
  }
}

TEST_P(TunedAdam, TakesAGradientOfAnotherLayout) {
  const State tuned = {normal({5, 7})}, plain = {tuned.weight.to(at::kDouble)};
  const auto gradient = normal({7, 5}).t();
  tuned.update(gradient, 1, Kernels::tuned);
  plain.update(gradient, 1, Kernels::reference);
  EXPECT_TRUE(test::near(tuned.weight, plain.weight, test::fp32_tolerance(1)));
}

}  // namespace
}  // namespace abrupt::ops
