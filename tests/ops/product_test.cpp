#include "ops/cpu/product.hpp"

#include <ATen/TensorOperators.h>

#include "abrupt/core/error.hpp"
#include "ops/cpu/bf16.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

cpu::Matrix view_of(const at::Tensor& matrix) {
  return {floats(matrix), matrix.size(0), matrix.size(1), matrix.stride(0), matrix.stride(1)};
}

class TunedProduct : public test::OnEachInstructionSet {
 protected:
  at::Tensor operand(int64_t rows, int64_t columns) {
    return between(0, 1) == 0 ? normal({rows, columns}) : normal({columns, rows}).t();
  }
};

INSTANTIATE_TEST_SUITE_P(, TunedProduct, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedProduct, MatchesLibTorchOnRandomShapesWithTheSameBitsForAnyThreads) {
  at::set_num_threads(3);
  for (int trial = 0; trial < 110; ++trial) {
    const int64_t limit = trial < 30 ? 4 : trial < 100 ? 90 : 600;
    const int64_t rows = between(1, limit), depth = between(1, 2 * limit), columns = between(1, limit);
    SCOPED_TRACE(detail::concat(rows, " × ", depth, " × ", columns));
    const auto left = operand(rows, depth), right = operand(depth, columns);
    const auto bias = normal({columns}), addend = normal({rows, columns});
    const auto product = [&](cpu::ThreadGroup threads) {
      auto output = addend.clone();
      cpu::multiply(threads, view_of(output), view_of(left), {view_of(right)}, floats(bias), view_of(output));
      return output;
    };
    const auto alone = product({1});
    EXPECT_TRUE(test::near(alone, left.to(at::kDouble).mm(right.to(at::kDouble)) + bias + addend,
                           test::fp32_tolerance(depth + 2)));
    EXPECT_TRUE(product({between(2, 7)}).equal(alone));
  }
}

TEST_P(TunedProduct, InBf16TakesOperandsThatFillSeveralPanels) {
  if (!cpu::has_bf16_kernels()) GTEST_SKIP() << "no bf16 products here";
  at::set_num_threads(2);
  const auto left = normal({1100, 70}).t(), right = normal({1100, 2300}), output = normal({70, 2300});
  std::vector<float> scratch(cpu::paired_size(1100, 70) + cpu::paired_size(1100, 2300));
  cpu::multiply_in_bf16({2}, scratch.data(), view_of(output), view_of(left), {view_of(right)});
  const auto rounded = [](const at::Tensor& matrix) { return matrix.to(at::kBFloat16).to(at::kDouble); };
  EXPECT_TRUE(test::near(output, rounded(left).mm(rounded(right)), test::fp32_tolerance(1100)));
}

TEST_P(TunedProduct, InBf16IsTheFp32ProductOfRoundedOperandsWithTheSameBitsForAnyThreadsOrPacking) {
  if (!cpu::has_bf16_kernels()) GTEST_SKIP() << "no bf16 products here";
  at::set_num_threads(3);
  const auto rounded = [](const at::Tensor& matrix) { return matrix.to(at::kBFloat16).to(at::kDouble); };
  const auto pairs_of = [](const at::Tensor& matrix) {
    return std::max(cpu::paired_size(matrix.size(0), matrix.size(1)), cpu::paired_size(matrix.size(1), matrix.size(0)));
  };
  for (int trial = 0; trial < 110; ++trial) {
    const int64_t limit = trial < 30 ? 4 : trial < 100 ? 90 : 600;
    const int64_t rows = between(1, limit), depth = between(1, 3 * limit), columns = between(1, limit);
    SCOPED_TRACE(detail::concat(rows, " × ", depth, " × ", columns));
    const auto left = operand(rows, depth), right = operand(depth, columns);
    const auto bias = normal({columns}), addend = normal({rows, columns});
    std::vector<float> scratch(pairs_of(left) + pairs_of(right), NAN), panels(cpu::packed_size(view_of(right)), NAN);
    const auto product = [&](cpu::ThreadGroup threads, const cpu::Operand& factor) {
      auto output = addend.clone();
      cpu::multiply_in_bf16(threads, scratch.data(), view_of(output), view_of(left), factor, floats(bias),
                            view_of(output));
      return output;
    };
    const auto alone = product({1}, {view_of(right)});
    const auto exact = rounded(left).mm(rounded(right)) + bias + addend;
    // A lone sum can cancel to far less than its terms, which are of size 1 and set the scale of its error.
    const double scale = std::max(exact.abs().max().item<double>(), 1.0);
    EXPECT_LE((alone - exact).abs().max().item<double>(), scale * test::fp32_tolerance(depth + 2));
    EXPECT_TRUE(product({between(2, 7)}, {view_of(right)}).equal(alone));
    EXPECT_TRUE(product({between(1, 3)}, cpu::pack_in_bf16(view_of(right), panels.data())).equal(alone));
  }
}

}  // namespace
}  // namespace abrupt::ops
