#include "ops/whitening.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_svdvals.h>

#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

namespace abrupt::ops {
namespace {

using TunedWhitening = test::OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, TunedWhitening, testing::ValuesIn(cpu::supported_kernels()), test::instruction_set_name);

TEST_P(TunedWhitening, UnitRmsMatchesItsDefinitionAtAnyScale) {
  for (const double scale : {1e-30, 1e-20, 1.0, 1e20, 5e37}) {
    at::set_num_threads(static_cast<int>(between(1, 3)));
    const auto values = scale * normal({3, between(2, 90), between(1, 150)});
    values[1][1].zero_();
    EXPECT_TRUE(test::near(rows_to_unit_rms(values, Kernels::tuned),
                           rows_to_unit_rms(values.to(at::kDouble), Kernels::reference),
                           test::fp32_tolerance(values.size(2))))
        << scale;
  }
}

TEST_P(TunedWhitening, MatchesItsDefinitionOnRandomShapesAndOptions) {
  for (int trial = 0; trial < 24; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const int64_t rows = trial == 0 ? 170 : between(1, 75), columns = trial == 0 ? 610 : rows + between(0, 130);
    const Whitening options = {between(1, 10), trial % 4 == 3 ? 0.6 : 0.5, between(0, 1) == 1};
    const auto matrices = normal({trial == 0 ? 1 : between(1, 5), rows, columns});
    // Each iteration rounds in two products, and stretches what went before as it stretches the matrix.
    EXPECT_TRUE(test::near(whiten(matrices, options, Kernels::tuned),
                           whiten(matrices.to(at::kDouble), options, Kernels::reference),
                           test::fp32_tolerance(columns, static_cast<int>(2 * options.iterations))))
        << matrices.sizes();
  }
}

TEST_P(TunedWhitening, EachMethodMatchesItsDefinitionInEitherPrecision) {
  for (int trial = 0; trial < 24; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const int64_t rows = trial < 8 ? between(129, 170) : between(8, 75), columns = rows + between(rows / 2, 2 * rows);
    const auto method = static_cast<WhiteningMethod>(trial % 4);
    Whitening options = {.iterations = method == WhiteningMethod::diagonal ? 2 : between(1, 7), .method = method};
    const auto matrices = normal({between(1, 2), rows, columns});
    const auto exact = whiten(matrices.to(at::kDouble), options, Kernels::reference);
    // A quintic rounds in three products, and stretches what went before by its slope, which is up to 12.
    const int64_t stages = (trial % 4 < 2 ? 2 : 3 * 12) * options.iterations;
    EXPECT_TRUE(
        test::near(whiten(matrices, options, Kernels::tuned), exact, test::fp32_tolerance(columns, int(stages))))
        << trial;
    options.precision = Precision::int16;
    EXPECT_TRUE(test::near(whiten(matrices, options, Kernels::tuned), exact,
                           test::int16_tolerance(int(2 + (trial % 4 < 2 ? 2 : 6) * options.iterations))))
        << trial;
    options.precision = Precision::bf16;
    EXPECT_TRUE(test::near(whiten(matrices, options, Kernels::tuned), exact,
                           test::bf16_tolerance(int(2 + (trial % 4 < 2 ? 2 : 6) * options.iterations))))
        << trial;
  }
}

TEST_P(TunedWhitening, StaysBoundedIn16BitsOnGradientsOfLowRank) {
  for (const auto method : {WhiteningMethod::newton_schulz, WhiteningMethod::quintic, WhiteningMethod::polar_express}) {
    for (const int64_t rank : {1, 2, 7}) {
      for (const int64_t columns : {64, 200}) {
        const auto matrices = normal({4, 64, rank}).matmul(normal({4, rank, columns}));
        matrices[0].fill_(1);
        for (const Precision precision : {Precision::bf16, Precision::int16}) {
          const auto whitened = whiten(matrices, {.method = method, .precision = precision}, Kernels::tuned);
          // Muon's quintic takes no value of its range beyond 1.21, and the others end at 1.
          EXPECT_LE(at::linalg_svdvals(whitened).max().item<float>(), 1.25) << int(method) << " " << rank;
        }
      }
    }
  }
}

TEST_P(TunedWhitening, BalancingAndTransposingMatchTheirDefinitions) {
  for (int trial = 0; trial < 9; ++trial) {
    at::set_num_threads(1 + trial % 3);
    const auto matrices = normal({between(1, 3), between(2, 190), between(2, 150)});
    EXPECT_TRUE(transposed(matrices, Kernels::tuned).equal(matrices.mT()));
    EXPECT_TRUE(test::near(balance(matrices, 3, Kernels::tuned),
                           balance(matrices.to(at::kDouble), 3, Kernels::reference), test::fp32_tolerance(190, 6)));
  }
}

TEST_P(TunedWhitening, KeepsZerosAndStaysBoundedAtRankOne) {
  const auto matrices = normal({2, 21, 1}) * normal({2, 1, 90});
  matrices[0].zero_();
  for (const bool sequential : {false, true}) {
    // Past 40 iterations rounding errors have grown to full size, which only the shared T withstands.
    const auto whitened =
        whiten(matrices, {.iterations = sequential ? 30 : 100, .sequential = sequential}, Kernels::tuned);
    EXPECT_EQ(whitened[0].abs().max().item<float>(), 0);
    EXPECT_LE(whitened[1].square().sum().item<float>(), 21.01);  // at most 21 singular values of 1
  }
}

TEST_P(TunedWhitening, PassesNanOn) {
  const auto matrices = normal({1, 5, 19});
  matrices[0][2][17].fill_(std::numeric_limits<float>::quiet_NaN());
  EXPECT_TRUE(whiten(matrices, {}, Kernels::tuned).isnan().all().item<bool>());
}

}  // namespace
}  // namespace abrupt::ops
