#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/logspace.h>
#include <ATen/ops/ones_like.h>

#include "ops/block.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/tuned_fixture.hpp"

namespace abrupt::ops {
namespace {

using TunedActivation = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedActivation, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedActivation, IsAccurateToAFewRoundingsEverywhere) {
  const auto far = at::logspace(-8, 6, 500);
  const auto input = at::cat({at::linspace(-12, 12, 20001), far, far.neg()});
  for (const auto activation : {Activation::gelu, Activation::gelu_tanh, Activation::relu, Activation::silu}) {
    const auto exact_input = input.to(at::kDouble).requires_grad_();
    const auto exact = activate(exact_input, activation);
    exact.sum().backward();

    const auto value = at::empty_like(input), again = at::empty_like(input), slope = at::ones_like(input);
    GetParam()->activate(activation, as_rows(input), as_rows(value));
    GetParam()->activate_backward(activation, as_rows(input), as_rows(again), as_rows(slope));
    EXPECT_TRUE(again.equal(value));
    EXPECT_TRUE(activate(input, activation, Kernels::tuned).equal(value));
    EXPECT_LE(value.sub(exact).abs().div(input.abs().clamp_min(1e-30)).max().item<double>(), test::fp32_tolerance(4));
    EXPECT_LE(slope.sub(exact_input.grad()).abs().max().item<double>(), test::fp32_tolerance(4));
  }
}

}  // namespace
}  // namespace abrupt::ops
