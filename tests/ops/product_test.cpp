#include "ops/cpu/product.hpp"

#include <ATen/TensorOperators.h>

#include <bit>

#include "abrupt/core/error.hpp"
#include "ops/cpu/rounding.hpp"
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
      cpu::multiply(threads, view_of(output), {view_of(left)}, {view_of(right)}, floats(bias), view_of(output));
      return output;
    };
    const auto alone = product({1});
    EXPECT_TRUE(test::near(alone, left.to(at::kDouble).mm(right.to(at::kDouble)) + bias + addend,
                           test::fp32_tolerance(depth + 2)));
    EXPECT_TRUE(product({between(2, 7)}).equal(alone));
  }
}

/// left × right + bias + addend in that precision. Memory that the product must write before it reads holds NaN.
at::Tensor rounded_product(Precision precision, cpu::ThreadGroup threads, const at::Tensor& left,
                           const at::Tensor& right, const at::Tensor& bias = {}, const at::Tensor& addend = {},
                           bool packs_ahead = false) {
  std::vector<float> left_pairs(cpu::rounded_size(precision, left.size(0), left.size(1)), NAN),
      right_pairs(cpu::rounded_size(precision, right.size(0), right.size(1)), NAN),
      panels(cpu::packed_size(view_of(right)), NAN);
  at::Tensor output = addend.defined() ? addend.clone() : left.new_zeros({left.size(0), right.size(1)});
  cpu::multiply_rounded(threads, view_of(output),
                        cpu::rounded_left(threads, precision, view_of(left), left_pairs.data()),
                        packs_ahead ? cpu::packed_right(precision, view_of(right), panels.data())
                                    : cpu::rounded_right(threads, precision, view_of(right), right_pairs.data()),
                        bias.defined() ? floats(bias) : nullptr, view_of(output));
  return output;
}

at::Tensor in_bf16(const at::Tensor& matrix) { return matrix.to(at::kBFloat16).to(at::kDouble); }

TEST_P(TunedProduct, InBf16TakesOperandsThatFillSeveralPanels) {
  if (!cpu::has_kernels_for(Precision::bf16)) GTEST_SKIP() << "no bf16 products here";
  at::set_num_threads(2);
  const auto left = normal({1100, 70}).t(), right = normal({1100, 2300});
  EXPECT_TRUE(test::near(rounded_product(Precision::bf16, {2}, left, right), in_bf16(left).mm(in_bf16(right)),
                         test::fp32_tolerance(1100)));
}

TEST_P(TunedProduct, InBf16IsTheFp32ProductOfRoundedOperandsWithTheSameBitsForAnyThreadsOrPacking) {
  if (!cpu::has_kernels_for(Precision::bf16)) GTEST_SKIP() << "no bf16 products here";
  at::set_num_threads(3);
  for (int trial = 0; trial < 110; ++trial) {
    const int64_t limit = trial < 30 ? 4 : trial < 100 ? 90 : 600;
    const int64_t rows = between(1, limit), depth = between(1, 3 * limit), columns = between(1, limit);
    SCOPED_TRACE(detail::concat(rows, " × ", depth, " × ", columns));
    const auto left = operand(rows, depth), right = operand(depth, columns);
    const auto bias = normal({columns}), addend = normal({rows, columns});
    const auto alone = rounded_product(Precision::bf16, {1}, left, right, bias, addend);
    const auto exact = in_bf16(left).mm(in_bf16(right)) + bias + addend;
    // A lone sum can cancel to far less than its terms, which are of size 1 and set the scale of its error.
    const double scale = std::max(exact.abs().max().item<double>(), 1.0);
    EXPECT_LE((alone - exact).abs().max().item<double>(), scale * test::fp32_tolerance(depth + 2));
    EXPECT_TRUE(rounded_product(Precision::bf16, {between(2, 7)}, left, right, bias, addend).equal(alone));
    EXPECT_TRUE(rounded_product(Precision::bf16, {between(1, 3)}, left, right, bias, addend, true).equal(alone));
  }
}

/// The matrix [rows, terms] that the integers of a left operand stand for, read with a plain loop.
at::Tensor unpacked_int16(const at::Tensor& matrix) {
  const int64_t rows = matrix.size(0), terms = matrix.size(1);
  std::vector<float> memory(cpu::rounded_size(Precision::int16, rows, terms));
  const cpu::Operand left = cpu::rounded_left({}, Precision::int16, view_of(matrix), memory.data());
  const at::Tensor values = matrix.new_zeros({rows, terms + 1}, at::kDouble);
  auto entries = values.accessor<double, 2>();
  for (int64_t block = 0; block < cpu::depth_blocks(left.matrix.columns); ++block) {
    const auto [first, count] = cpu::depth_block(left.matrix.columns, block);
    for (int64_t row = 0; row < rows; ++row) {
      const double scale = left.scales.row(block)[row];
      for (int64_t pair = 0; pair < count; ++pair) {
        const auto [low, high] =
            std::bit_cast<std::array<int16_t, 2>>(left.matrix.row(row)[(first + pair) * left.matrix.step]);
        entries[row][2 * first + pair] = scale * low;
        entries[row][2 * first + count + pair] = scale * high;
      }
    }
  }
  return values.slice(1, 0, terms);
}

TEST_P(TunedProduct, InInt16RoundsEachTermToHalfAUnitOfItsRowsLength) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t rows = between(1, 90), terms = between(1, trial < 20 ? 5 : trial < 50 ? 100 : 2000);
    const auto matrix = operand(rows, terms).mul_((6 * normal({rows, 1})).exp());
    const auto unit = matrix.to(at::kDouble).square().sum(1, true).sqrt() / 32760;
    // The product with the scale's inverse rounds in fp32, which at 2¹⁵ units is another hundredth of one.
    EXPECT_LE(((unpacked_int16(matrix) - matrix) / unit).abs().max().item<double>(), 0.51) << rows << " × " << terms;
  }
}

TEST_P(TunedProduct, InInt16IsTheExactProductOfRoundedOperandsWithTheSameBitsForAnyThreadsOrPacking) {
  at::set_num_threads(3);
  for (int trial = 0; trial < 110; ++trial) {
    const int64_t limit = trial < 30 ? 4 : trial < 100 ? 90 : 600;
    const int64_t rows = between(1, limit), depth = between(1, 3 * limit), columns = between(1, limit);
    SCOPED_TRACE(detail::concat(rows, " × ", depth, " × ", columns));
    const auto left = operand(rows, depth), right = operand(depth, columns);
    const auto bias = normal({columns}), addend = normal({rows, columns});
    const auto alone = rounded_product(Precision::int16, {1}, left, right, bias, addend);
    const auto exact = unpacked_int16(left).mm(unpacked_int16(right.t()).t()) + bias + addend;
    // The sums of integers are exact. Only their scaling and the additions after it round.
    const double scale = std::max(exact.abs().max().item<double>(), 1.0);
    EXPECT_LE((alone - exact).abs().max().item<double>(), scale * test::fp32_tolerance(4));
    EXPECT_TRUE(rounded_product(Precision::int16, {between(2, 7)}, left, right, bias, addend).equal(alone));
    EXPECT_TRUE(rounded_product(Precision::int16, {between(1, 3)}, left, right, bias, addend, true).equal(alone));
  }
}

TEST_P(TunedProduct, InInt16NeitherTheLargestSumNorTheLargestTermOverflows) {
  for (const double size : {1e-12, -1.0, 1e12}) {
    const auto equal_terms = normal({3, 768}).fill_(size), one_term = normal({3, 768}).zero_();
    one_term.select(1, 700).fill_(size);
    for (const at::Tensor& left : {equal_terms, one_term}) {
      const auto product = rounded_product(Precision::int16, {1}, left, left.t()) / (size * size);
      const auto exact = left.to(at::kDouble).mm(left.t().to(at::kDouble)) / (size * size);
      EXPECT_TRUE(test::near(product, exact, 2 * 0.5 * std::sqrt(768) / 32760)) << size;
    }
  }
}

TEST_P(TunedProduct, InInt16KeepsZerosAndShowsWhatIsNotFiniteOnlyInItsOwnRow) {
  const auto left = normal({5, 40}), right = normal({40, 9});
  left[0].zero_();
  left[1].fill_(1e-30);  // whose squares underflow
  left[2][7].fill_(NAN);
  left[3][7].fill_(INFINITY);
  const auto product = rounded_product(Precision::int16, {1}, left, right);
  EXPECT_EQ(product.slice(0, 0, 2).abs().max().item<float>(), 0);
  EXPECT_FALSE(product.slice(0, 2, 4).isfinite().any().item<bool>());
  EXPECT_TRUE(product[4].equal(rounded_product(Precision::int16, {1}, left.slice(0, 4), right)[0]));
}

}  // namespace
}  // namespace abrupt::ops
