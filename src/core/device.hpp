#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <string>
#include <vector>

namespace at {
enum class CuBLASReductionOption : uint8_t;
}

namespace abrupt {

int cuda_devices();
/// The UUID of each, which tells cards apart where every process sees its own as number 0.
std::vector<std::string> cuda_identities();

/// Whether `name` is `auto`, `cpu`, `cuda`, `cuda:N`, or that of a plugin's device, such as the tests' stand-in.
bool is_device_name(const std::string& name);
/// Whether this machine has the device of that name.
bool has_device(const std::string& name);
/// The device of that name. Refuses one that is missing.
c10::Device find_device(const std::string& name);

/// The processor's or the card's name.
std::string hardware_name(c10::Device device);
bool has_bf16(c10::Device device);
/// The memory that this process may use, in bytes.
double memory_bytes(c10::Device device);
/// The most memory that this process has held at once, in bytes.
int64_t peak_memory_bytes(c10::Device device);
/// From now on, this thread's work on a GPU goes to a stream of its own, and so can overlap that of other threads.
void take_own_stream(c10::Device device);
/// The cores that this process may use.
int64_t available_cores();

/// While it lives, LibTorch uses `threads` threads, and each flushes denormals: they appear late in training, and slow
/// a core badly. A GPU sums the parts of a bf16 product in fp32. It is also an `Fp32Scope`.
class ComputeScope {
 public:
  explicit ComputeScope(int64_t threads);
  ~ComputeScope();
  ComputeScope(const ComputeScope&) = delete;
  ComputeScope& operator=(const ComputeScope&) = delete;

 private:
  int previous_threads_;
  bool was_flushing_;
  at::CuBLASReductionOption previous_bf16_sums_;
};

/// While it lives, GPUs may or may not do fp32 products in TF32. It must lie within a `ComputeScope`.
class Tf32Scope {
 public:
  explicit Tf32Scope(bool allowed);
  ~Tf32Scope();
  Tf32Scope(const Tf32Scope&) = delete;
  Tf32Scope& operator=(const Tf32Scope&) = delete;

 private:
  bool was_allowed_;
};

}  // namespace abrupt
