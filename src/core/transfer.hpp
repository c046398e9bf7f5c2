#pragma once

#include <ATen/core/Tensor.h>

namespace abrupt {

/// The tensor on `device`. A copy to a GPU goes through pinned memory, so the host need not wait for the work before
/// it.
inline at::Tensor send(const at::Tensor& tensor, c10::Device device) {
  if (!tensor.is_cpu() || device.is_cpu()) return tensor.to(device);
  return tensor.contiguous().pin_memory().to(device, tensor.scalar_type(), /*non_blocking=*/true);
}

/// The same, from the CPU into a tensor that exists.
inline void send_into(const at::Tensor& target, const at::Tensor& tensor) {
  target.copy_(target.is_cpu() ? tensor : tensor.contiguous().pin_memory(), /*non_blocking=*/true);
}

}  // namespace abrupt
