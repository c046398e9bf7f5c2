#include "train/recorded_pass.hpp"

#include "abrupt/tasks/evaluate.hpp"
#include "core/cuda_graph.hpp"
#include "core/transfer.hpp"

namespace abrupt {
namespace {

constexpr std::array input_tensors = {&Batch::tokens, &Batch::targets, &Batch::weights};

}  // namespace

RecordedPass::RecordedPass(const Transformer& model, const Batch& example) : model_(model), inputs_(example) {
  const c10::Device device = model.compute().device;
  for (const auto member : input_tensors) {
    if ((example.*member).defined()) inputs_.*member = (example.*member).to(device).clone();
  }
  replay_ = replayable(device, [this] {
    const at::Tensor loss = mean_loss(model_.forward(inputs_.tokens), inputs_);
    loss.backward();
    loss_ = loss.detach();
    gradients_.clear();
    for (const Parameter& parameter : model_.parameters()) {
      gradients_.push_back(std::exchange(parameter.value.mutable_grad(), {}));
    }
  });
}

bool RecordedPass::fits(const Batch& batch) const {
  return batch.tokens.sizes() == inputs_.tokens.sizes() && batch.loss == inputs_.loss &&
         batch.weights.defined() == inputs_.weights.defined();
}

at::Tensor RecordedPass::run(const Batch& batch) {
  for (const auto member : input_tensors) {
    if ((batch.*member).defined()) (inputs_.*member).copy_(send(batch.*member, model_.compute().device));
  }
  replay_();
  for (size_t i = 0; i < gradients_.size(); ++i) model_.parameters()[i].value.mutable_grad() = gradients_[i];
  return loss_.clone();  // the next replay overwrites it
}

}  // namespace abrupt
