#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/DynamicLayer.h>
#include <ATen/ops/stack.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "abrupt/tasks/evaluate.hpp"
#include "core/transfer.hpp"
#include "train/cohort.hpp"

// The reference operations under LibTorch's vmap, which turns each product into a batched one.

namespace abrupt {
namespace {

namespace functorch = at::functorch;

/// The loss of each model, whose tensors are stacked along the first axis of `weights` and `batch`.
at::Tensor stacked_losses(const Model& first, Weights weights, Batch batch) {
  const int64_t level = functorch::initAndPushDynamicLayer(functorch::TransformType::Vmap, batch.targets.size(0),
                                                           functorch::RandomnessType::Error);
  const auto leave = c10::make_scope_exit(functorch::popDynamicLayerAndDeleteMetadata);
  for (auto& [name, tensor] : weights) tensor = functorch::addBatchDim(tensor, 0, level);
  for (at::Tensor* tensor : {&batch.tokens, &batch.targets, &batch.weights, &batch.features, &batch.attention_mask}) {
    if (tensor->defined()) *tensor = functorch::addBatchDim(*tensor, 0, level);
  }
  const Compute compute = {first.compute().device, first.compute().precision, Kernels::reference};
  for (const auto& [name, buffer] : first.architecture().buffers()) weights[name] = buffer.to(compute.device);
  const Inputs inputs = batch.inputs();
  const at::Tensor outputs = first.architecture().forward(weights, inputs, ActiveHooks(first, {}, inputs), compute);
  const at::Tensor loss = mean_loss(outputs, batch);
  return functorch::maybeGetBatchedImpl(loss)->value();
}

}  // namespace

std::vector<at::Tensor> differentiate_together(std::span<const Model> models, std::span<const Batch> batches) {
  const auto stack = [](const auto& all, const auto& tensor_of) {
    std::vector<at::Tensor> tensors(all.size());
    std::ranges::transform(all, tensors.begin(), tensor_of);
    return at::stack(tensors);
  };
  const Model& first = models.front();
  Batch batch = batches.front();
  for (const auto member :
       {&Batch::tokens, &Batch::targets, &Batch::weights, &Batch::features, &Batch::attention_mask}) {
    if ((batch.*member).defined()) batch.*member = send(stack(batches, std::mem_fn(member)), first.compute().device);
  }
  Weights weights;
  std::vector<at::Tensor> trained;
  std::vector<size_t> places;
  for (size_t place = 0; place < first.parameters().size(); ++place) {
    const Parameter& parameter = first.parameters()[place];
    const at::Tensor& stacked = weights[parameter.name] =
        stack(models, [&](const Model& model) { return model.parameters()[place].value.detach(); });
    if (!parameter.value.requires_grad()) continue;
    trained.push_back(stacked.requires_grad_());
    places.push_back(place);
  }

  const at::Tensor losses = stacked_losses(first, weights, batch);
  const auto gradients = torch::autograd::grad({losses.sum()}, trained, {}, false, false, /*allow_unused=*/true);
  for (size_t index = 0; index < places.size(); ++index) {
    if (!gradients[index].defined()) continue;
    const std::vector<at::Tensor> own = gradients[index].contiguous().unbind();
    for (size_t run = 0; run < models.size(); ++run)
      models[run].parameters()[places[index]].value.mutable_grad() = own[run];
  }
  return losses.detach().unbind();
}

}  // namespace abrupt
