#ifdef ABRUPT_CUDA
#include <c10/cuda/CUDAStream.h>

#include "abrupt/core/error.hpp"
#include "ops/cuda/kernels.hpp"

namespace abrupt::ops::cuda {

CUstream_st* current_stream() { return c10::cuda::getCurrentCUDAStream(); }

void check(int status) {
  if (status == cudaSuccess) return;
  throw Error("a CUDA kernel could not start: ", cudaGetErrorString(static_cast<cudaError_t>(status)),
              R"(; "kernels": "reference" runs LibTorch's alone)");
}

}  // namespace abrupt::ops::cuda
#elif defined(ABRUPT_EMULATED_CUDA)
#include "ops/cuda/kernels.hpp"

void abrupt::ops::cuda::check(int /*status*/) {}  // the emulator throws by itself
#endif
