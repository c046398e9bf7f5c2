#pragma once

#include <functional>
#include <list>
#include <optional>
#include <vector>

#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// A model's forward and backward pass, recorded once for each shape of batch and then replayed. The update is left
/// out, as a recording would freeze its rate and its step count.
class RecordedPasses {
 public:
  /// Gives the parameters the gradients of `share` × the loss, and returns that. Does nothing if there are too many
  /// shapes to keep a recording for this batch.
  std::optional<at::Tensor> run(const Model& model, const Batch& batch, double share);

 private:
  /// A recording, and what it reads and writes on the device.
  struct Pass {
    Batch inputs;
    at::Tensor loss;
    std::vector<at::Tensor> gradients;
    std::function<void()> replay;
  };

  void record(const Model& model, const Batch& example);

  std::list<Pass> passes_;
};

}  // namespace abrupt
