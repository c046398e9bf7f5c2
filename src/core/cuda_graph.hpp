#pragma once

#include <c10/core/Device.h>

#include <functional>

namespace abrupt {

/// Work that is done again and again. On a GPU, the second call captures it as a CUDA graph, and from then on the graph
/// is replayed: the same kernels on the same memory, with none of the host's code. So the work must be the same in each
/// call, take its inputs from tensors that stay in place, and never wait for the device. Elsewhere it is just called.
class CudaGraph {
 public:
  void run(c10::Device device, const std::function<void()>& work);

 private:
  bool is_warm_ = false;  // libraries set themselves up on first use, which cannot be captured
  std::function<void()> replay_;
};

}  // namespace abrupt
