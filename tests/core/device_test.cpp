#include "core/device.hpp"

#include "abrupt/core/error.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

ABRUPT_DEVICE_SUITE(Device);

TEST_P(Device, IsFoundByItsName) { EXPECT_EQ(find_device(GetParam()).type(), device().type()); }

TEST(Devices, AMissingOneIsRefused) { EXPECT_THROW(find_device("cuda:99"), InputError); }

}  // namespace
}  // namespace abrupt
