#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>

#include "abrupt/solvers/quantization.hpp"
#include "abrupt/solvers/transport.hpp"
#include "solvers/derivatives.hpp"
#include "support/tensors.hpp"

namespace abrupt::test {
namespace {

ABRUPT_DEVICE_SUITE(SolversOnADevice);

at::Tensor normal_points(int64_t count, int64_t width) {
  return at::randn({count, width}, solvers::generator_of(0, "points", count), at::kDouble);
}

TEST_P(SolversOnADevice, TransportInFp32IsThatOfFp64OnTheCpu) {
  const at::Tensor source = normal_points(50, 3), target = normal_points(60, 3);
  const LowRankOptions options = {.rank = 3, .alpha = 0.9, .source_penalty = 5, .steps = 20, .inner_tolerance = 1e-5};
  const double expected = low_rank_transport({source}, {target}, options).objective;
  EXPECT_NEAR(low_rank_transport({source.to(device(), at::kFloat)}, {target}, options).objective, expected,
              1e-3 * expected);
}

TEST_P(SolversOnADevice, ACorrectionOfFullRankUndoesAllRounding) {
  const at::Tensor weight = normal_points(9, 12).to(device()), inputs = normal_points(200, 12).to(device());
  const QuantizedMatrix fit = quantize_matrix(weight, inputs, {.activation_bits = 16, .rank = 1});
  EXPECT_TRUE(fit(inputs).allclose(inputs.mm(weight.t()), 1e-8, 1e-8));
}

}  // namespace
}  // namespace abrupt::test
