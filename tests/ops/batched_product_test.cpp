#include "ops/tuned.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

using TunedProduct = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedProduct, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedProduct, MatchesItsDefinitionOnRandomShapesAndLayouts) {
  const auto stack = [&](int64_t count, int64_t rows, int64_t columns) {
    return between(0, 1) == 0 ? normal({count, rows, columns}) : normal({count, columns, rows}).mT();
  };
  for (int trial = 0; trial < 60; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const int64_t limit = trial < 52 ? 90 : 600;
    const int64_t count = between(1, trial < 52 ? 7 : 2), depth = between(1, 2 * limit);
    const auto left = stack(count, between(1, limit), depth);
    const auto right = stack(count, depth, between(1, limit));
    EXPECT_TRUE(test::near(batched_product(left, right, Kernels::tuned),
                           batched_product(left.to(at::kDouble), right.to(at::kDouble), Kernels::reference),
                           test::fp32_tolerance(depth)))
        << left.sizes() << " by " << right.sizes();
  }
}

}  // namespace
}  // namespace abrupt::ops
