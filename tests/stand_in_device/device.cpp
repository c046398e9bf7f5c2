#include "device.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>

#include <cstring>

namespace abrupt::test::stand_in {
namespace {

/// Of the device's memory, or else of the host's pinned memory.
template <bool on_device>
class Allocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = c10::alloc_cpu(bytes);
    if (!on_device) return {memory, memory, c10::free_cpu, c10::kCPU};
    return {flipped(memory), memory, c10::free_cpu, {type, 0}};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(on_device ? flipped(to) : to, on_device ? flipped(from) : from, bytes);
  }
};

struct Guard : c10::impl::NoOpDeviceGuardImpl<type> {
  c10::Device getDevice() const override { return {stand_in::type, 0}; }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return getDevice(); }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, getDevice());
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
};

struct Generator : at::CPUGeneratorImpl {
  Generator() { device_ = {type, 0}; }
  void set_current_seed(uint64_t seed) override { on_cpu.set_current_seed(seed); }
  at::Generator on_cpu = at::detail::createCPUGenerator();
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  at::Generator getNewGenerator(c10::DeviceIndex /*index*/) const override { return at::make_generator<Generator>(); }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    static Allocator<false> pinned;
    return &pinned;
  }
};

__attribute__((constructor)) void register_device() {
  c10::register_privateuse1_backend("stand_in");
  c10::SetAllocator(type, allocator());
  c10::impl::DeviceGuardImplRegistrar(type, new Guard);  // LibTorch keeps both until the process ends
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  register_operations();
}

}  // namespace

c10::Allocator* allocator() {
  static auto* const on_device = new Allocator<true>;
  return on_device;
}

at::Generator cpu_generator_of(const at::Generator& generator) { return generator.get<Generator>()->on_cpu; }

}  // namespace abrupt::test::stand_in
