#include "tasks/batches.hpp"

#include <ATen/ops/ones.h>

#include "model/slices.hpp"

namespace abrupt {

Inputs Batch::inputs() const {
  Inputs inputs = {tokens, features, attention_mask};
  if (targets.defined()) inputs.labels["targets"] = targets;
  if (weights.defined()) inputs.labels["weights"] = weights;
  for (const auto& [name, members] : groups) inputs.labels["group " + name] = members;
  return inputs;
}

Batch map_tensors(Batch batch, const std::function<at::Tensor(const at::Tensor&)>& change) {
  for (at::Tensor* tensor : {&batch.tokens, &batch.targets, &batch.weights, &batch.features, &batch.attention_mask}) {
    if (tensor->defined()) *tensor = change(*tensor);
  }
  for (auto& [group, members] : batch.groups) members = change(members);
  batch.counts.clear();
  return batch;
}

Batch sequences(const Batch& batch, int64_t begin, int64_t end) {
  return map_tensors(batch, [&](const at::Tensor& tensor) { return tensor.slice(0, begin, end); });
}

std::vector<Batch> batch_slices(const Model& model, const Batch& batch) {
  const int64_t size = slice_size(model, batch.targets.size(1));
  std::vector<Batch> parts;
  for (int64_t first = 0; first < batch.targets.size(0); first += size)
    parts.push_back(sequences(batch, first, first + size));
  return parts;
}

at::Tensor counted_positions(const Batch& batch) {
  return batch.weights.defined() ? batch.weights.gt(0) : at::ones(batch.targets.sizes().slice(0, 2), at::kBool);
}

at::Tensor squared_errors(const at::Tensor& answers, const at::Tensor& targets) {
  const at::Tensor errors = answers.sub(targets).square();
  return errors.dim() == 3 ? errors.mean(-1) : errors;
}

double weight_of(const Batch& batch) {
  if (!batch.weights.defined()) return static_cast<double>(batch.targets.size(0) * batch.targets.size(1));
  return batch.weights.sum(at::kDouble).item<double>();
}

int64_t question_length(const Batch& batch) {
  return batch.targets.size(1) == 2 * (batch.prompt_length - 1) ? batch.prompt_length - 1 : 0;
}

}  // namespace abrupt
