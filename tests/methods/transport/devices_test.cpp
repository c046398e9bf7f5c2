#include <ATen/TensorOperators.h>

#include "abrupt/solvers/transport.hpp"
#include "support/points.hpp"
#include "support/tensors.hpp"

namespace abrupt::test {
namespace {

ABRUPT_DEVICE_SUITE(TransportOnADevice);

TEST_P(TransportOnADevice, TransportInFp32IsThatOfFp64OnTheCpu) {
  const at::Tensor source = normal_points(50, 3), target = normal_points(60, 3);
  const LowRankOptions options = {.rank = 3, .alpha = 0.9, .source_penalty = 5, .steps = 20, .inner_tolerance = 1e-5};
  const double expected = low_rank_transport({source}, {target}, options).objective;
  EXPECT_NEAR(low_rank_transport({source.to(device(), at::kFloat)}, {target}, options).objective, expected,
              1e-3 * expected);
}

}  // namespace
}  // namespace abrupt::test
