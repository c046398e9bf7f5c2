#pragma once

#include <functional>
#include <span>
#include <vector>

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// The examples of one forward and backward pass.
struct Pass {
  Batch batch;
  double share = 1;   ///< of the whole batch's targets: the whole's mean loss is the sum of share × each pass's
  int64_t first = 0;  ///< the index of its first example in the whole batch
};

/// The passes in which one of `ranks` goes through its part of a batch. A rank whose part is empty gets a pass with no
/// share, as it must still meet the others on its way back.
std::vector<Pass> passes_over(const Batch& batch, int64_t pass_size, int64_t rank = 0, int64_t ranks = 1);

/// While it lives, a backward pass calls `on_gradient` whenever one of `parameters` has got all of its gradient.
class GradientWatch {
 public:
  GradientWatch(std::span<const at::Tensor> parameters, std::function<void()> on_gradient);
  ~GradientWatch();
  GradientWatch(const GradientWatch&) = delete;
  GradientWatch& operator=(const GradientWatch&) = delete;

 private:
  std::span<const at::Tensor> parameters_;
  std::function<void()> on_gradient_;
};

}  // namespace abrupt
