#include "core/gpu_properties.hpp"

#include <dlfcn.h>

#include <array>
#include <map>
#include <mutex>

#include "abrupt/core/error.hpp"

namespace abrupt {
namespace {

template <class... Arguments>
void call_driver(const char* function, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const address = driver != nullptr ? dlsym(driver, function) : nullptr;
  if (address == nullptr) throw Error("NVIDIA's driver, libcuda.so.1, is missing or lacks ", function);
  if (const int status = reinterpret_cast<int (*)(Arguments...)>(address)(arguments...); status != 0) {
    throw Error(function, " of NVIDIA's driver failed with error ", status);
  }
}

GpuProperties ask_driver(int index) {
  constexpr int compute_capability_major = 75;  // of CUdevice_attribute
  constexpr size_t uuid_bytes = 16;
  int device = 0;
  std::array<char, 256> name = {};
  GpuProperties properties = {.name = {}, .uuid = std::string(uuid_bytes, '\0')};
  call_driver("cuInit", 0U);
  call_driver("cuDeviceGet", &device, index);
  call_driver("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device);
  call_driver("cuDeviceGetUuid_v2", properties.uuid.data(), device);
  call_driver("cuDeviceTotalMem_v2", &properties.memory_bytes, device);
  call_driver("cuDeviceGetAttribute", &properties.major_version, compute_capability_major, device);
  properties.name = name.data();
  return properties;
}

}  // namespace

const GpuProperties& gpu_properties(int index) {
  static std::mutex mutex;
  static std::map<int, GpuProperties> known;
  const std::lock_guard lock(mutex);
  if (!known.contains(index)) known[index] = ask_driver(index);
  return known[index];
}

}  // namespace abrupt
