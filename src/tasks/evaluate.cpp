#include "abrupt/tasks/evaluate.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>

#include <cmath>

#include "abrupt/model/inference.hpp"
#include "core/transfer.hpp"
#include "model/decoding.hpp"
#include "ops/readout.hpp"
#include "tasks/answers.hpp"
#include "tasks/batches.hpp"

namespace abrupt {
namespace {

void add_means(Json& metrics, const Scores& scores, const Batch& batch) {
  const at::Tensor values = scores.values.to(at::kDouble);
  const auto mean = [&](const at::Tensor& shares) {
    const auto total = shares.sum().item<double>();
    return total > 0 ? Json((values * shares).sum().item<double>() / total) : Json();
  };
  metrics[scores.name] = mean(scores.weights.defined() ? scores.weights.to(at::kDouble) : at::ones_like(values));
  if (!scores.by_group) return;
  const std::string prefix = scores.name + "_";
  for (const auto& [group, members] : batch.groups) metrics[prefix + group] = mean(members.to(at::kDouble));
}

}  // namespace

std::vector<Scores> scores_of(const Answers& answers, const Batch& batch) {
  std::vector<Scores> all = {{"loss", answers.losses.detach().cpu(), batch.weights}};
  if (batch.loss != Loss::cross_entropy) return all;
  const at::Tensor right = answers.predictions.cpu() == batch.targets;
  all.push_back({"accuracy", right, batch.weights});
  if (batch.prompt_length == 0) return all;

  const at::Tensor in_answer = (at::arange(right.size(1)) >= batch.prompt_length - 1).expand_as(right);
  if (answers.decoded.defined()) all.push_back({"decoded_accuracy", answers.decoded.cpu() == batch.targets, in_answer});
  // Decoding is fed the true tokens until its first mistake, so this is the same with it and without.
  all.push_back({"exact_match", (right | ~in_answer).all(1, true), {}, false});
  return all;
}

Json summarize(const Answers& answers, const Batch& batch) {
  Json metrics = Json::object();
  for (const Scores& scores : scores_of(answers, batch)) add_means(metrics, scores, batch);
  if (batch.perplexity) {
    const double perplexity = metrics["loss"].is_null() ? NAN : std::exp(metrics["loss"].get<double>());
    metrics["perplexity"] = std::isfinite(perplexity) ? Json(perplexity) : Json();
  }
  for (const auto& [name, count] : batch.counts) metrics[name] = count;
  return metrics;
}

at::Tensor target_losses(const at::Tensor& outputs, const Batch& batch, Kernels kernels) {
  const at::Tensor targets = send(batch.targets, outputs.device());
  if (batch.loss == Loss::squared_error) return squared_errors(outputs.squeeze(-1), targets);
  return ops::cross_entropy(outputs, targets, kernels);
}

at::Tensor mean_loss(const at::Tensor& outputs, const Batch& batch, Kernels kernels) {
  const at::Tensor losses = target_losses(outputs, batch, kernels);
  if (!batch.weights.defined()) return losses.mean();
  const at::Tensor weights = send(batch.weights, outputs.device());
  return (losses * weights).sum() / weights.sum().clamp_min(std::numeric_limits<float>::min());
}

at::Tensor predictions(const at::Tensor& outputs, Loss loss) {
  return loss == Loss::squared_error ? outputs.squeeze(-1) : outputs.argmax(-1);
}

Json score(const at::Tensor& outputs, const Batch& batch) {
  return summarize({target_losses(outputs, batch), predictions(outputs, batch.loss)}, batch);
}

Answers answer(const Model& model, const Batch& batch, const Hooks& hooks, const CachedState& start) {
  std::vector<at::Tensor> losses, answers;
  int64_t first = 0;
  for (const Batch& slice : batch_slices(model, batch)) {
    const at::Tensor outputs = start.predict(model, slice.inputs(), first, hooks);
    first += outputs.size(0);
    losses.push_back(target_losses(outputs, slice, model.compute().kernels));
    answers.push_back(predictions(outputs, batch.loss));
  }
  Answers all = {at::cat(losses), at::cat(answers)};
  if (batch.prompt_length > 0) all.decoded = decode(model, batch.tokens, batch.prompt_length, hooks, all.predictions);
  return all;
}

Json evaluate(const Model& model, const Batch& batch, const Interventions& interventions, const Inputs& sample) {
  return summarize(answer(model, batch, to_hooks(interventions, model, sample.empty() ? batch.inputs() : sample)),
                   batch);
}

}  // namespace abrupt
