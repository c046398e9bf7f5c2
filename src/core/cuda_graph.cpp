#include "core/cuda_graph.hpp"

#ifdef ABRUPT_CUDA
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#endif

namespace abrupt {

std::function<void()> replayable([[maybe_unused]] c10::Device device, std::function<void()> work) {
#ifdef ABRUPT_CUDA
  if (device.is_cuda()) {
    c10::cuda::getCurrentCUDAStream(device.index()).synchronize();
    const c10::cuda::CUDAStream stream =
        c10::cuda::getStreamFromPool(false, device.index());  // the default cannot capture
    const c10::cuda::CUDAStreamGuard on_stream(stream);
    for (int i = 0; i < 3; ++i) work();  // libraries set themselves up on first use, which cannot be captured either
    stream.synchronize();
    c10::cuda::CUDACachingAllocator::emptyCache();  // the graph takes memory of its own
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin();
    work();
    graph->capture_end();
    return [graph] { graph->replay(); };
  }
#endif
  return work;
}

}  // namespace abrupt
