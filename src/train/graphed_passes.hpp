#pragma once

#include <optional>
#include <vector>

#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"
#include "core/cuda_graph.hpp"

namespace abrupt {

/// One model's forward and backward pass, as a CUDA graph for each shape of batch. The update is left out, since a
/// graph would freeze its learning rate and its step count.
class GraphedPasses {
 public:
  /// Gives the parameters the gradients of `share` × the loss, and returns that product. Does nothing if there are
  /// already too many shapes to keep a graph for this batch.
  std::optional<at::Tensor> run(const Model& model, const Batch& batch, double share);

 private:
  /// A graph, and what it reads and writes on the device.
  struct Pass {
    Batch inputs;
    at::Tensor loss{};
    std::vector<at::Tensor> gradients{};
    CudaGraph graph{};
  };

  std::vector<Pass> passes_;
};

}  // namespace abrupt
