#include "core/device.hpp"

#include <ATen/Context.h>

#include "abrupt/core/error.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

ABRUPT_DEVICE_SUITE(Device);

TEST_P(Device, IsFoundByItsName) { EXPECT_EQ(find_device(GetParam()).type(), device().type()); }

TEST(Devices, AMissingOneIsRefused) { EXPECT_THROW(find_device("cuda:99"), InputError); }

TEST(ComputeScope, HasCublasSumInFp32WhileItLives) {
  using enum at::CuBLASReductionOption;
  ASSERT_EQ(at::globalContext().allowBF16ReductionCuBLAS(), AllowReducedPrecisionWithSplitK);
  {
    const ComputeScope scope(1);
    EXPECT_EQ(at::globalContext().allowBF16ReductionCuBLAS(), DisallowReducedPrecisionAllowSplitK);
  }
  EXPECT_EQ(at::globalContext().allowBF16ReductionCuBLAS(), AllowReducedPrecisionWithSplitK);
}

}  // namespace
}  // namespace abrupt
