#include "abrupt/tasks/evaluate.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>

#include "abrupt/model/inference.hpp"
#include "core/transfer.hpp"
#include "model/slices.hpp"
#include "tasks/answers.hpp"

namespace abrupt {
namespace {

void add_means(Json& metrics, const std::string& name, const at::Tensor& by_target, const Batch& batch) {
  const at::Tensor values = by_target.detach().to(at::kCPU, at::kDouble);
  const at::Tensor weights =
      batch.weights.defined() ? batch.weights.to(at::kDouble) : at::ones(values.sizes(), at::kDouble);
  const auto mean = [&](const at::Tensor& shares) {
    const auto total = shares.sum().item<double>();
    return total > 0 ? Json((values * shares).sum().item<double>() / total) : Json();
  };
  metrics[name] = mean(weights);
  const std::string prefix = name + "_";
  for (const auto& [group, members] : batch.groups) metrics[prefix + group] = mean(members.to(at::kDouble));
}

Json summarize(const at::Tensor& losses, const at::Tensor& answers, const Batch& batch) {
  Json metrics = Json::object();
  add_means(metrics, "loss", losses, batch);
  if (batch.loss == Loss::cross_entropy) add_means(metrics, "accuracy", answers.cpu() == batch.targets, batch);
  for (const auto& [name, count] : batch.counts) metrics[name] = count;
  return metrics;
}

}  // namespace

at::Tensor target_losses(const at::Tensor& outputs, const Batch& batch) {
  const at::Tensor targets = send(batch.targets, outputs.device());
  if (batch.loss == Loss::squared_error) return (outputs.squeeze(-1) - targets).square();
  return -outputs.log_softmax(-1).gather(-1, targets.unsqueeze(-1)).squeeze(-1);
}

at::Tensor mean_loss(const at::Tensor& outputs, const Batch& batch) {
  const at::Tensor losses = target_losses(outputs, batch);
  if (!batch.weights.defined()) return losses.mean();
  const at::Tensor weights = send(batch.weights, outputs.device());
  return (losses * weights).sum() / weights.sum().clamp_min(std::numeric_limits<float>::min());
}

at::Tensor predictions(const at::Tensor& outputs, Loss loss) {
  return loss == Loss::squared_error ? outputs.squeeze(-1) : outputs.argmax(-1);
}

Json score(const at::Tensor& outputs, const Batch& batch) {
  return summarize(target_losses(outputs, batch), predictions(outputs, batch.loss), batch);
}

Answers answer(const Transformer& model, const Batch& batch, const Hooks& hooks) {
  std::vector<at::Tensor> losses, answers;
  int64_t first = 0;
  for (const at::Tensor& tokens : slices(model, batch.tokens)) {
    const at::Tensor outputs = predict(model, tokens, hooks);
    losses.push_back(target_losses(outputs, {tokens, batch.targets.narrow(0, first, tokens.size(0)), batch.loss}));
    answers.push_back(predictions(outputs, batch.loss));
    first += tokens.size(0);
  }
  return {at::cat(losses), at::cat(answers)};
}

Json evaluate(const Transformer& model, const Batch& batch, const Interventions& interventions,
              const at::Tensor& sample) {
  const Hooks hooks = to_hooks(interventions, model, sample.defined() ? sample : batch.tokens);
  const Answers answers = answer(model, batch, hooks);
  return summarize(answers.losses, answers.predictions, batch);
}

}  // namespace abrupt
