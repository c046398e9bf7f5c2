#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "abrupt/optim/update_rule.hpp"
#include "core/cuda_graph.hpp"

namespace abrupt {

/// A rule that moves each matrix along a transformation of its gradient. Matrices of one shape are transformed
/// together, in stacks of bounded size.
class MatrixRule : public UpdateRule {
 public:
  void update(std::span<Slot> slots, const StepInfo& info) const override;
  bool is_separable() const override { return true; }

 protected:
  /// Reads `weight_decay`, which is decoupled, and 0 unless asked for.
  explicit MatrixRule(Fields& fields);

  /// What stands for the slots' gradients in `directions`. A rule with a memory blends that in here.
  virtual std::vector<at::Tensor> smoothed(std::span<Slot* const> slots) const;

  /// From gradients to the directions to step against. Both are [count, outputs, inputs]. A GPU may replay this as a
  /// CUDA graph, so of `info` it may read only the kernels and the precision.
  virtual at::Tensor directions(const at::Tensor& gradients, const StepInfo& info) const = 0;

 private:
  /// A graph of `directions`, and what it reads and writes.
  struct GraphedStack {
    at::Tensor gradients, directions;
    CudaGraph graph;
  };
  using StackForm = std::tuple<std::vector<int64_t>, at::ScalarType, c10::DeviceIndex, Precision>;

  at::Tensor stacked_directions(const std::vector<at::Tensor>& gradients, const StepInfo& info) const;

  double weight_decay_ = 0;
  mutable std::map<StackForm, GraphedStack> graphs_;
};

}  // namespace abrupt
