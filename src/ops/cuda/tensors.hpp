#pragma once

#include <ATen/core/Tensor.h>

#include "ops/cuda/kernels.hpp"

// Between tensors and the CUDA kernels, which know only pointers.

namespace abrupt::ops::cuda {

/// Whether the kernels can reach the memory of a device.
inline bool has_kernels(c10::Device device) {
#ifdef ABRUPT_EMULATED_CUDA
  return device.is_cpu();
#else
  return built && device.is_cuda();
#endif
}

inline bool is_gpu_fp32(const at::Tensor& tensor) {
  return has_kernels(tensor.device()) && tensor.scalar_type() == at::kFloat;
}

/// Whether the kernels can take a tensor as rows of packs.
inline bool has_packs(const at::Tensor& tensor) {
  return has_kernels(tensor.device()) &&
         (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kBFloat16) && tensor.numel() > 0 &&
         tensor.size(-1) % pack_size == 0;
}

/// Whether a bias or a norm's weight suits the rows of `matrix`, or is undefined.
inline bool suits(const at::Tensor& vector, const at::Tensor& matrix) {
  return !vector.defined() || (vector.device() == matrix.device() && vector.scalar_type() == at::kFloat &&
                               vector.dim() == 1 && vector.size(0) == matrix.size(-1));
}

/// The tensor, or a copy of it, contiguous and on the boundary of a pack. It may be undefined.
inline at::Tensor packed(const at::Tensor& tensor) {
  if (!tensor.defined() || (tensor.is_contiguous() && tensor.storage_offset() % pack_size == 0)) return tensor;
  return tensor.clone(at::MemoryFormat::Contiguous);
}

/// Null for an undefined tensor.
inline void* address(const at::Tensor& tensor) { return tensor.defined() ? tensor.data_ptr() : nullptr; }

inline Rows rows_of(const at::Tensor& tensor, at::ScalarType product_type) {
  return {tensor.numel() / tensor.size(-1), static_cast<int>(tensor.size(-1)), product_type == at::kBFloat16};
}

/// How an autograd function takes a tensor that may be undefined.
inline std::optional<at::Tensor> if_any(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(packed(tensor)) : std::nullopt;
}

}  // namespace abrupt::ops::cuda
