#include "optim/swan.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/ones.h>

#include "abrupt/core/random.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

using test::near;

ABRUPT_DEVICE_SUITE(SwanDirection);

at::Tensor gaussian(int64_t rows, int64_t columns) {
  at::Tensor matrices = at::empty({2, rows, columns});
  Random random(0, "gradient", rows, columns);
  for (float& value : std::span(matrices.data_ptr<float>(), matrices.numel()))
    value = static_cast<float>(random.normal());
  return matrices;
}

std::vector<SwanOptions> variants() {
  return {{},
          {.row_norm = RowNorm::standardize, .whitening = {}},
          {.row_norm = RowNorm::none, .whitening = {}},
          {.norm_before_transpose = true, .whitening = {}},
          {.whiten = false, .whitening = {}},
          {.whitening = {.beta = 0.8, .sequential = true}}};
}

TEST_P(SwanDirection, IsTheOrthogonalFactorOfAnSvdGivenEnoughIterations) {
  for (const Kernels kernels : {Kernels::tuned, Kernels::reference}) {
    const at::Tensor wide = gaussian(13, 37);
    const at::Tensor rows = (wide / wide.square().mean(-1, true).sqrt()).to(at::kDouble);
    const auto [left, singular, right] = at::linalg_svd(rows, false);
    const at::Tensor expected = left.matmul(right) * std::sqrt(37);
    const SwanOptions options = {.whitening = {.iterations = 30}};
    EXPECT_TRUE(near(swan_direction(wide.to(device()), options, kernels), expected, 1e-5));
    EXPECT_TRUE(near(swan_direction(wide.mT().contiguous().to(device()), options, kernels), expected.mT(), 1e-5));
  }
}

TEST_P(SwanDirection, DoesNotDependOnTheGradientsScale) {
  const at::Tensor gradients = gaussian(19, 7).to(device());
  for (const SwanOptions& options : variants()) {
    const at::Tensor expected = swan_direction(gradients, options, Kernels::tuned);
    EXPECT_NEAR(expected.square().mean().item<double>(), 1, 1e-5);
    for (const double scale : {1e-20, 1e20}) {
      EXPECT_TRUE(near(swan_direction(gradients * scale, options, Kernels::tuned), expected, 1e-4)) << scale;
    }
  }
}

TEST_P(SwanDirection, IsFiniteForDegenerateGradientsAndZeroForNone) {
  const at::Tensor zero_row = gaussian(16, 24);
  zero_row.select(1, 3).zero_();
  for (SwanOptions options : variants()) {
    for (const int64_t iterations : {int64_t{10}, most_iterations(options.whitening)}) {
      options.whitening.iterations = iterations;
      for (const at::Tensor& gradients :
           {zero_row, gaussian(16, 1).matmul(gaussian(1, 24)), at::ones({2, 16, 16}), gaussian(1, 1)}) {
        EXPECT_TRUE(swan_direction(gradients.to(device()), options, Kernels::tuned).isfinite().all().item<bool>())
            << gradients.sizes() << " after " << iterations << ", sequential: " << options.whitening.sequential;
      }
    }
    EXPECT_FALSE(swan_direction(zero_row.to(device()) * 0, options, Kernels::tuned).any().item<bool>());
  }
}

}  // namespace
}  // namespace abrupt
