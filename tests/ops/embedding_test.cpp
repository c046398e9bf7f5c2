#include <ATen/ops/randint.h>

#include "ops/tuned.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

using TunedEmbedding = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedEmbedding, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedEmbedding, MatchesItsDefinitionOnRandomShapes) {
  for (int trial = 0; trial < 12; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const auto table = normal({between(2, 300), between(1, 150)}).requires_grad_();
    const auto plain_table = table.detach().to(at::kDouble).requires_grad_();
    const auto tokens = at::randint(table.size(0), {between(1, 30), between(2, 30)}, generator(), at::kLong).t();
    const auto fixed_token = trial % 2 == 0 ? std::optional(tokens[0][0].item<int64_t>()) : std::nullopt;
    const auto rows = embed(table, tokens, fixed_token, Kernels::tuned);
    const auto plain_rows = embed(plain_table, tokens, fixed_token, Kernels::reference);
    const auto gradient = normal(rows.sizes());
    rows.backward(gradient);
    plain_rows.backward(gradient.to(at::kDouble));
    EXPECT_TRUE(test::near(rows, plain_rows, 0));
    EXPECT_TRUE(test::near(table.grad(), plain_table.grad(), test::fp32_tolerance(tokens.numel() / table.size(0) + 1)));
  }
}

}  // namespace
}  // namespace abrupt::ops
