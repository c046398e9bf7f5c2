#include "train/graphed_passes.hpp"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "abrupt/tasks/evaluate.hpp"
#include "core/transfer.hpp"
#include "tasks/batches.hpp"

namespace abrupt {
namespace {

constexpr size_t most_shapes = 4;  // each holds the memory of a step
constexpr std::array input_tensors = {&Batch::tokens, &Batch::targets, &Batch::weights, &Batch::features,
                                      &Batch::attention_mask};

bool are_alike(const Batch& left, const Batch& right) {
  return left.loss == right.loss && std::ranges::all_of(input_tensors, [&](const auto member) {
           return (left.*member).defined() == (right.*member).defined() &&
                  (left.*member).sizes() == (right.*member).sizes();
         });
}

}  // namespace

std::optional<at::Tensor> GraphedPasses::run(const Model& model, const Batch& batch, double share) {
  const Compute& compute = model.compute();
  auto pass = std::ranges::find_if(passes_, [&](const Pass& kept) { return are_alike(kept.inputs, batch); });
  if (pass == passes_.end()) {
    if (passes_.size() == most_shapes) return std::nullopt;
    const auto empty_on_device = [&](const at::Tensor& tensor) {
      return at::empty(tensor.sizes(), tensor.options().device(compute.device));
    };
    pass = passes_.insert(pass, Pass{map_tensors(batch, empty_on_device)});
  }
  for (const auto member : input_tensors) {
    if ((batch.*member).defined()) send_into(pass->inputs.*member, batch.*member);
  }
  pass->graph.run(compute.device, [&] {
    pass->gradients.clear();
    const at::Tensor loss = mean_loss(model.forward(pass->inputs.inputs()), pass->inputs, compute.kernels);
    loss.backward();
    pass->loss = loss.detach();
    for (const Parameter& parameter : model.parameters()) {
      pass->gradients.push_back(std::exchange(parameter.value.mutable_grad(), {}));
    }
  });
  for (size_t i = 0; i < pass->gradients.size(); ++i) {
    if (share != 1 && pass->gradients[i].defined()) pass->gradients[i].mul_(share);
    model.parameters()[i].value.mutable_grad() = pass->gradients[i];
  }
  return pass->loss.mul(share);  // a new tensor, as the next replay overwrites the graph's
}

}  // namespace abrupt
