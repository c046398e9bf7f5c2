#pragma once

#include <functional>
#include <vector>

#include "abrupt/model/transformer.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// A model's forward and backward pass, recorded once and replayed for each batch of the same shape. The update is left
/// out, as a recording would freeze its rate and its step count.
class RecordedPass {
 public:
  RecordedPass(const Transformer& model, const Batch& example);
  RecordedPass(const RecordedPass&) = delete;
  RecordedPass& operator=(const RecordedPass&) = delete;

  bool fits(const Batch& batch) const;
  /// Gives the parameters their gradients, and returns the loss.
  at::Tensor run(const Batch& batch);

 private:
  const Transformer& model_;
  // The recording reads and writes these, on the device.
  Batch inputs_;
  at::Tensor loss_;
  std::vector<at::Tensor> gradients_;
  std::function<void()> replay_;
};

}  // namespace abrupt
