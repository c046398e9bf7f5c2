#include "core/device.hpp"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <fstream>
#include <future>
#include <limits>
#include <regex>
#include <thread>

#include "abrupt/core/error.hpp"
#include "core/control_groups.hpp"
#include "core/fp32_scope.hpp"
#include "core/gpu_properties.hpp"

namespace abrupt {
namespace {

/// What follows "KEY:" in a file of /proc.
std::string proc_entry(const char* path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(std::min(line.size(), line.find(':') + 2));
  }
  return "";
}

int cuda_index(const std::string& name) { return name == "cuda" ? 0 : std::stoi(name.substr(name.find(':') + 1)); }

/// Whether a plugin has given LibTorch a device of that name.
bool is_plugin_device(const std::string& name) {
  return at::isPrivateUse1HooksRegistered() && name.substr(0, name.find(":0")) == c10::get_privateuse1_backend();
}

c10::DeviceIndex index_of(c10::Device gpu) { return gpu.has_index() ? gpu.index() : at::accelerator::getDeviceIndex(); }

bool is_flushing_denormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  return smallest / 2 == 0;
}

void flush_denormals(bool on) {
  at::parallel_for(0, at::get_num_threads(), 1, [on](int64_t, int64_t) { at::globalContext().setFlushDenormal(on); });
}

void allow_bf16_sums(at::CuBLASReductionOption option) {
  using enum at::CuBLASReductionOption;
  at::globalContext().setAllowBF16ReductionCuBLAS(option == AllowReducedPrecisionWithSplitK,
                                                  option != DisallowReducedPrecisionDisallowSplitK);
}

/// OpenMP aborts if it cannot start a thread, so more threads than cores are tried first. LibTorch has two pools.
void require_threads(int64_t count) {
  static std::atomic<int64_t> proven = 0;
  if (count <= proven || count <= available_cores()) return;
  std::vector<std::jthread> threads;
  std::promise<void> hold;  // destroyed first, which lets them end
  const std::shared_future<void> release = hold.get_future();
  try {
    while (std::ssize(threads) < 2 * count) threads.emplace_back([release] { release.wait(); });
  } catch (const std::exception& error) {
    throw InputError("threads is ", count, ", but the limits of this process leave room for about ", threads.size() / 2,
                     ": ", error.what());
  }
  proven = count;
}

}  // namespace

int cuda_devices() { return at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0; }

std::vector<std::string> cuda_identities() {
  std::vector<std::string> identities(cuda_devices());
  for (int index = 0; index < std::ssize(identities); ++index) identities[index] = gpu_properties(index).uuid;
  return identities;
}

bool is_device_name(const std::string& name) {
  return is_plugin_device(name) || (name.size() < 10 && std::regex_match(name, std::regex("auto|cpu|cuda(:[0-9]+)?")));
}

bool has_device(const std::string& name) { return !name.starts_with("cuda") || cuda_index(name) < cuda_devices(); }

c10::Device find_device(const std::string& name) {
  if (name == "auto") return find_device(cuda_devices() > 0 ? "cuda" : "cpu");
  if (name == "cpu") return c10::kCPU;
  if (is_plugin_device(name)) return {c10::kPrivateUse1, 0};
  if (!has_device(name)) {
    throw InputError("device is \"", name, "\", but this build sees ", cuda_devices(),
                     " CUDA devices; use \"auto\" or \"cpu\"");
  }
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(cuda_index(name))};
}

std::string hardware_name(c10::Device device) {
  return device.is_cuda() ? gpu_properties(index_of(device)).name : proc_entry("/proc/cpuinfo", "model name");
}

bool has_bf16(c10::Device device) {
  constexpr int ampere = 8;
  if (device.is_cuda()) return gpu_properties(index_of(device)).major_version >= ampere;
  return proc_entry("/proc/cpuinfo", "flags").find("avx512_bf16") != std::string::npos;
}

double memory_bytes(c10::Device device) {
  if (device.is_cuda()) return static_cast<double>(gpu_properties(index_of(device)).memory_bytes);
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return std::min(installed, control_group_limits().memory_bytes);
}

int64_t peak_memory_bytes(c10::Device device) {
  if (device.is_cuda()) return at::accelerator::getDeviceStats(index_of(device)).reserved_bytes[0].peak;
  return std::stoll(proc_entry("/proc/self/status", "VmHWM")) * 1024;
}

void take_own_stream(c10::Device device) {
  if (device.is_cpu()) return;
  at::globalContext().lazyInitDevice(device.type());
  const c10::impl::VirtualGuardImpl streams(device.type());
  streams.setDevice(device);
  streams.exchangeStream(streams.getNewStream(device));
  // Otherwise one thread of autograd's would launch the backward passes of all threads.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

int64_t available_cores() {
  cpu_set_t allowed;
  const int64_t cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int64_t>(std::min(static_cast<double>(cores), std::ceil(control_group_limits().cores)));
}

ComputeScope::ComputeScope(int64_t threads)
    : previous_threads_(at::get_num_threads()),
      was_flushing_(is_flushing_denormals()),
      previous_bf16_sums_(at::globalContext().allowBF16ReductionCuBLAS()) {
  require_threads(threads);
  suspend_matmul_settings();
  allow_bf16_sums(at::CuBLASReductionOption::DisallowReducedPrecisionAllowSplitK);
  at::set_num_threads(static_cast<int>(threads));
  flush_denormals(true);
}

ComputeScope::~ComputeScope() {
  restore_matmul_settings();
  allow_bf16_sums(previous_bf16_sums_);
  flush_denormals(was_flushing_);
  at::set_num_threads(previous_threads_);
}

Tf32Scope::Tf32Scope(bool allowed) : was_allowed_(at::globalContext().allowTF32CuBLAS()) {
  if (allowed != was_allowed_) at::globalContext().setAllowTF32CuBLAS(allowed);
}

Tf32Scope::~Tf32Scope() {
  if (at::globalContext().allowTF32CuBLAS() != was_allowed_) at::globalContext().setAllowTF32CuBLAS(was_allowed_);
}

}  // namespace abrupt
