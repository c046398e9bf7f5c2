#include <ATen/TensorOperators.h>

#include "abrupt/methods/quantization/matrix.hpp"
#include "support/points.hpp"
#include "support/tensors.hpp"

namespace abrupt::test {
namespace {

ABRUPT_DEVICE_SUITE(QuantizationOnADevice);

TEST_P(QuantizationOnADevice, ACorrectionOfFullRankUndoesAllRounding) {
  const at::Tensor weight = normal_points(9, 12).to(device()), inputs = normal_points(200, 12).to(device());
  const QuantizedMatrix fit = quantize_matrix(weight, inputs, {.activation_bits = 16, .rank = 1});
  EXPECT_TRUE(fit(inputs).allclose(inputs.mm(weight.t()), 1e-8, 1e-8));
}

}  // namespace
}  // namespace abrupt::test
