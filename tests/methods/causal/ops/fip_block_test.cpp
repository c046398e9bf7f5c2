#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <torch/csrc/autograd/function.h>

#include "methods/causal/ops/attention.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

/// The input, the directions and the offsets, and then the weight and the bias of each part.
struct FipCase {
  FipCase(test::Draws& draws, double sharpness) : heads(draws.between(1, 4)) {
    const int64_t rows = draws.between(1, 70), variables = draws.between(2, 12), width = draws.between(8, 40);
    const int64_t inner = heads * draws.between(2, 9), hidden = draws.between(1, 50);
    cells = draws.normal({rows, variables});
    mask = (draws.normal({rows, variables, variables}) > 0) & ~at::eye(variables, at::kBool);
    leaves = {draws.normal({variables, rows, width}).transpose(0, 1), draws.normal({variables, width}),
              draws.normal({variables, width})};
    const auto add = [&](at::IntArrayRef shape, double factor = 1) {
      leaves.push_back(draws.normal(shape) * factor / (shape.size() == 2 ? std::sqrt(shape[1]) : 1));
      leaves.push_back(draws.normal({shape[0]}));
    };
    add({inner, width}, sharpness);
    add({inner, width});
    add({inner, width});
    add({width, inner});
    add({width});
    add({hidden, width});
    add({width, hidden});
    add({width});
    gradient = draws.normal({rows, variables, width});
  }

  at::Tensor output(const std::vector<at::Tensor>& t, Kernels kernels, const Tap& tap = {}) const {
    const auto part = [&](size_t index) { return Affine{t[3 + 2 * index], t[4 + 2 * index]}; };
    const FipBlockWeights weights = {{part(0), part(1), part(2), part(3), heads}, part(4), part(5), part(6), part(7)};
    return fip_block({t[0], cells.type_as(t[0]), t[1], t[2], mask, weights, {.kernels = kernels}, tap});
  }

  /// The output, the input's gradient, and all other gradients together, since some of those are next to 0.
  std::vector<at::Tensor> results(at::ScalarType type, Kernels kernels) const {
    std::vector<at::Tensor> copies;
    copies.reserve(leaves.size());
    for (const at::Tensor& leaf : leaves) copies.push_back(leaf.to(type).clone().requires_grad_());
    const at::Tensor result = output(copies, kernels), input = copies.front();
    EXPECT_EQ(result.grad_fn()->name().find("Tuned") != std::string::npos, kernels == Kernels::tuned);
    result.backward(gradient.to(type));
    for (at::Tensor& copy : copies) copy = copy.grad().flatten();
    return {result, input.grad(), at::cat(at::TensorList(copies).slice(1))};
  }

  int64_t heads;
  at::Tensor cells, mask, gradient;
  std::vector<at::Tensor> leaves;
};

using TunedFipBlocks = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedFipBlocks, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedFipBlocks, MatchTheirDefinitionOnRandomShapesAndMasks) {
  for (int trial = 0; trial < 12; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const FipCase drawn(*this, 1);
    const auto actual = drawn.results(at::kFloat, Kernels::tuned),
               expected = drawn.results(at::kDouble, Kernels::reference);
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(test::near(actual[i], expected[i], test::fp32_tolerance(100, 12))) << trial << " " << i;
    EXPECT_TRUE(drawn.output(drawn.leaves, Kernels::tuned).equal(actual.front())) << "without gradients";
  }
}

TEST_P(TunedFipBlocks, StayFiniteWhereTheExponentialOfAScoreWouldNot) {
  const FipCase drawn(*this, 1e4);
  for (const Kernels kernels : {Kernels::tuned, Kernels::reference}) {
    for (const at::Tensor& result : drawn.results(at::kFloat, kernels))
      EXPECT_TRUE(result.isfinite().all().item<bool>());
  }
}

TEST(CausalAttention, DividesByTheSumOnlyWhereThatIsAboveOne) {
  test::Draws draws;
  const FipCase drawn(draws, 1);
  std::map<std::string, at::Tensor> seen;
  drawn.output(drawn.leaves, Kernels::reference, [&](std::string_view hook, const at::Tensor& activation) {
    return seen[std::string(hook)] = activation;
  });
  const at::Tensor weights = seen.at("attn.hook_attn_scores").to(at::kDouble).exp(), sums = weights.sum(-1, true);
  EXPECT_TRUE(test::near(seen.at("attn.hook_pattern"), weights / sums.clamp_min(1), test::fp32_tolerance(12, 2)));
  EXPECT_TRUE((sums > 1).any().item<bool>() && ((sums > 0) & (sums < 1)).any().item<bool>());
}

}  // namespace
}  // namespace abrupt::ops
