#include "ops/cpu/product.hpp"

#include <ATen/TensorOperators.h>

#include "ops/cpu_tensors.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

cpu::Matrix view_of(const at::Tensor& matrix) {
  return {floats(matrix), matrix.size(0), matrix.size(1), matrix.stride(0), matrix.stride(1)};
}

using TunedProduct = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedProduct, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedProduct, MatchesLibTorchOnRandomShapesWithTheSameBitsForAnyTeam) {
  at::set_num_threads(3);
  const auto operand = [&](int64_t rows, int64_t columns) {
    return between(0, 1) == 0 ? normal({rows, columns}) : normal({columns, rows}).t();
  };
  for (int trial = 0; trial < 110; ++trial) {
    const int64_t limit = trial < 30 ? 4 : trial < 100 ? 90 : 600;
    const int64_t rows = between(1, limit), depth = between(1, 2 * limit), columns = between(1, limit);
    SCOPED_TRACE(detail::concat(rows, " × ", depth, " × ", columns));
    const auto left = operand(rows, depth), right = operand(depth, columns);
    const auto bias = normal({columns}), addend = normal({rows, columns});
    const auto product = [&](cpu::Team team) {
      auto output = addend.clone();
      cpu::multiply(team, view_of(output), view_of(left), {view_of(right)}, floats(bias), view_of(output));
      return output;
    };
    const auto alone = product({1});
    EXPECT_TRUE(test::near(alone, left.to(at::kDouble).mm(right.to(at::kDouble)) + bias + addend,
                           test::fp32_tolerance(depth + 2)));
    EXPECT_TRUE(product({between(2, 7)}).equal(alone));
  }
}

}  // namespace
}  // namespace abrupt::ops
