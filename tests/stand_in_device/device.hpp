#pragma once

#include <ATen/core/Generator.h>
#include <c10/core/Allocator.h>

#include <cstdint>

/// A device that computes on the CPU but keeps a GPU's rules. The host cannot read its memory, and an operation refuses
/// a mix of its tensors and the CPU's. It counts launches and synchronizations, and at exit writes both numbers to the
/// file that ABRUPT_STAND_IN_COUNTS names.
namespace abrupt::test::stand_in {

constexpr c10::DeviceType type = c10::DeviceType::PrivateUse1;

/// From a host's address to the device's, and back. No page has a device's address, so reading it is a fault.
inline void* flipped(const void* address) {
  constexpr uintptr_t unmapped_bit = uintptr_t{1} << 55;
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ unmapped_bit);  // NOLINT(*-no-int-to-ptr)
}

c10::Allocator* allocator();

/// The CPU's generator that does the work of one of this device's.
at::Generator cpu_generator_of(const at::Generator& generator);

void register_operations();

}  // namespace abrupt::test::stand_in
