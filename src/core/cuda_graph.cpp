#include "core/cuda_graph.hpp"

#include <utility>

#ifdef ABRUPT_CUDA
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <map>
#include <mutex>
#endif

namespace abrupt {
namespace {

#ifdef ABRUPT_CUDA
/// LibTorch registers every graph with the device's one random generator, which has no lock of its own.
std::recursive_mutex graphs_mutex;

/// The default stream cannot capture, and other threads may be working on any stream of the usual priority.
c10::cuda::CUDAStream capture_stream(c10::DeviceIndex device) {
  static std::map<c10::DeviceIndex, c10::cuda::CUDAStream> streams;
  return streams.try_emplace(device, c10::cuda::getStreamFromPool(/*isHighPriority=*/true, device)).first->second;
}

/// Captures `work` without running its kernels, and returns the replay. Empty off CUDA, or inside another capture.
std::function<void()> captured(c10::Device device, const std::function<void()>& work) {
  if (!device.is_cuda() || c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None)
    return {};
  const std::lock_guard lock(graphs_mutex);
  const std::shared_ptr<at::cuda::CUDAGraph> graph(new at::cuda::CUDAGraph, [](const at::cuda::CUDAGraph* ended) {
    const std::lock_guard ending(graphs_mutex);
    delete ended;
  });
  c10::cuda::CUDACachingAllocator::emptyCache();  // the graph allocates from a private memory pool
  const c10::cuda::CUDAStreamGuard on_stream(capture_stream(device.index()));
  graph->capture_begin({}, cudaStreamCaptureModeThreadLocal);
  try {
    work();
  } catch (...) {
    graph->capture_end();  // or the stream and the allocator would go on capturing
    throw;
  }
  graph->capture_end();
  return [graph] { graph->replay(); };
}
#else
std::function<void()> captured(c10::Device /*device*/, const std::function<void()>& /*work*/) { return {}; }
#endif

}  // namespace

void CudaGraph::run(c10::Device device, const std::function<void()>& work) {
  if (std::exchange(is_warm_, true) && !replay_) replay_ = captured(device, work);
  replay_ ? replay_() : work();
}

}  // namespace abrupt
