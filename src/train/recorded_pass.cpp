#include "train/recorded_pass.hpp"

#include <algorithm>

#include "abrupt/tasks/evaluate.hpp"
#include "core/cuda_graph.hpp"
#include "core/transfer.hpp"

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

void RecordedPasses::record(const Model& model, const Batch& example) {
  const c10::Device device = model.compute().device;
  Pass& pass = passes_.emplace_back();
  pass.inputs = example;
  for (const auto member : input_tensors) {
    if ((example.*member).defined()) pass.inputs.*member = (example.*member).to(device).clone();
  }
  pass.replay = replayable(device, [&pass, model] {
    const at::Tensor loss = mean_loss(model.forward(pass.inputs.inputs()), pass.inputs);
    loss.backward();
    pass.loss = loss.detach();
    pass.gradients.clear();
    for (const Parameter& parameter : model.parameters()) {
      pass.gradients.push_back(std::exchange(parameter.value.mutable_grad(), {}));
    }
  });
}

std::optional<at::Tensor> RecordedPasses::run(const Model& model, const Batch& batch, double share) {
  auto pass = std::ranges::find_if(passes_, [&](const Pass& kept) { return are_alike(kept.inputs, batch); });
  if (pass == passes_.end()) {
    if (passes_.size() == most_shapes) return std::nullopt;
    record(model, batch);
    pass = std::prev(passes_.end());
  }
  for (const auto member : input_tensors) {
    if ((batch.*member).defined()) (pass->inputs.*member).copy_(send(batch.*member, model.compute().device));
  }
  pass->replay();
  for (size_t i = 0; i < pass->gradients.size(); ++i) {
    if (share != 1 && pass->gradients[i].defined()) pass->gradients[i].mul_(share);
    model.parameters()[i].value.mutable_grad() = pass->gradients[i];
  }
  return pass->loss.mul(share);  // a new tensor, as the next replay overwrites that one
}

}  // namespace abrupt
