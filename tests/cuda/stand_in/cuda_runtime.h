#pragma once

// As much of CUDA as the kernels use, on the emulator.

#include <math.h>

#include "cuda/emulator.hpp"

// NOLINTBEGIN: the names are CUDA's.

#define __global__
#define __device__
#define __host__
#define __launch_bounds__(threads)
#define __shared__ __attribute__((section("emulated_shared"))) static
#define __CUDA_ARCH__ 900
#define __expf expf

namespace emulator = abrupt::test::emulator;

using dim3 = emulator::Dimensions;
inline const dim3 &threadIdx = emulator::place.thread, &blockIdx = emulator::place.block;
inline const dim3 &blockDim = emulator::place.threads, &gridDim = emulator::place.blocks;

inline float rsqrtf(float value) noexcept { return 1 / sqrtf(value); }

inline void __syncthreads(std::source_location where = std::source_location::current()) {
  emulator::block_barrier(where);
}
inline void __syncwarp(std::source_location where = std::source_location::current()) { emulator::warp_barrier(where); }
inline float __shfl_xor_sync(unsigned /*lanes*/, float value, int distance) {
  return emulator::exchange(value, distance);
}

enum { cudaSuccess, cudaDevAttrMaxSharedMemoryPerBlockOptin, cudaFuncAttributeMaxDynamicSharedMemorySize };

inline int cudaGetDevice(int* device) { return *device = cudaSuccess; }

inline int cudaDeviceGetAttribute(int* value, int /*most shared bytes*/, int /*device*/) {
  *value = emulator::settings().most_shared_bytes;
  return cudaSuccess;
}

template <class Kernel>
int cudaFuncSetAttribute(Kernel* kernel, int /*most shared bytes*/, int value) {
  emulator::allow_shared_bytes(reinterpret_cast<const void*>(kernel), value);
  return cudaSuccess;
}

// NOLINTEND

// What threads.cuh writes in syntax that only nvcc knows.
namespace abrupt::ops::cuda {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 blocks, int threads, int shared_bytes, const Arguments&... arguments) {
  static_assert((0 + ... + sizeof(Parameters)) <= 4096, "a kernel's arguments are too large");
  emulator::run(reinterpret_cast<const void*>(kernel), blocks, threads, shared_bytes, [&] { kernel(arguments...); });
}

using emulator::dynamic_shared_memory;

}  // namespace abrupt::ops::cuda
