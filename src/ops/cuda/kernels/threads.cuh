#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include "ops/cuda/kernels.hpp"

// What all kernels share: launching, moving packs of values, and combining values across threads.

namespace abrupt::ops::cuda {

using Bf16 = __nv_bfloat16;

constexpr int warp_size = 32;
constexpr unsigned whole_warp = 0xffffffff;

__host__ __device__ constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
__host__ __device__ constexpr int round_up(int value, int step) { return (value + step - 1) / step * step; }

#ifdef __CUDACC__  // any other compiler gets these two from the emulator in tests/cuda/
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 blocks, int threads, int shared_bytes, const Arguments&... arguments) {
  kernel<<<blocks, threads, shared_bytes, current_stream()>>>(arguments...);
  check(cudaGetLastError());
}

__device__ inline char* dynamic_shared_memory() {
  extern __shared__ __align__(128) char all[];
  return all;
}
#endif

/// Neighbouring values, as they lie in memory.
template <class Value>
struct alignas(pack_size * sizeof(Value)) Packed {
  Value values[pack_size];
};

/// The same in a thread's registers, where all arithmetic is in fp32.
struct Pack {
  float values[pack_size] = {};
  __device__ float& operator[](int index) { return values[index]; }
  __device__ float operator[](int index) const { return values[index]; }
};

/// The pack whose i-th value is `function(i)`.
template <class Function>
__device__ Pack each(Function function) {
  Pack pack;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) pack[i] = function(i);
  return pack;
}

__device__ inline Pack operator+(const Pack& left, const Pack& right) {
  return each([&](int i) { return left[i] + right[i]; });
}

__device__ inline Pack operator*(const Pack& left, const Pack& right) {
  return each([&](int i) { return left[i] * right[i]; });
}

__device__ inline float total(const Pack& pack) { return (pack[0] + pack[1]) + (pack[2] + pack[3]); }

template <class Value>
__device__ Pack load(const Value* from) {
  const Packed<Value> packed = *reinterpret_cast<const Packed<Value>*>(from);
  return each([&](int i) { return static_cast<float>(packed.values[i]); });
}

template <class Value>
__device__ void store(Value* to, const Pack& pack) {
  Packed<Value> packed;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) packed.values[i] = static_cast<Value>(pack[i]);
  *reinterpret_cast<Packed<Value>*>(to) = packed;
}

/// Zeros if there is no array.
template <class Value>
__device__ Pack load_any(const Value* array, int64_t index) {
  return array ? load(array + index) : Pack();
}

template <class Value>
__device__ void store_any(Value* array, int64_t index, const Pack& pack) {
  if (array) store(array + index, pack);
}

struct Sum {
  __device__ float operator()(float left, float right) const { return left + right; }
};

struct Largest {
  __device__ float operator()(float left, float right) const { return fmaxf(left, right); }
};

/// Combines the values of each `lanes` neighbouring threads. The whole warp must call it.
template <class Combine>
__device__ float across_lanes(float value, Combine combine, int lanes = warp_size) {
#pragma unroll
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(whole_warp, value, distance));
  }
  return value;
}

/// Combines the values of all threads of a block, which has whole warps.
template <class Combine>
static __device__ float across_block(float value, Combine combine) {
  __shared__ float by_warp[warp_size];
  value = across_lanes(value, combine);
  if (blockDim.x == warp_size) return value;
  __syncthreads();  // the call before may still be reading
  if (threadIdx.x % warp_size == 0) by_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = by_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) value = combine(value, by_warp[warp]);
  return value;
}

}  // namespace abrupt::ops::cuda
