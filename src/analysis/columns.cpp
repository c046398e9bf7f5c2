#include "analysis/columns.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>

#include <cmath>
#include <span>

#include "abrupt/core/error.hpp"
#include "tasks/answers.hpp"

namespace abrupt::analysis {
namespace {

at::Tensor on_host(const at::Tensor& tensor) { return tensor.detach().to(at::kCPU, at::kDouble); }

/// The ratio of the sums of two tensors [sequence, position], and its standard error by the delta method.
void add_ratio(Json& row, const std::string& name, const at::Tensor& numerators, const at::Tensor& denominators) {
  row[name] = nullptr;
  row[name + "_se"] = nullptr;
  const auto total = denominators.sum().item<double>();
  if (total == 0) return;
  const double ratio = numerators.sum().item<double>() / total;
  row[name] = ratio;
  const auto count = denominators.sum(1).count_nonzero().item<double>();
  if (count < 2) return;
  const auto squares = (numerators - ratio * denominators).sum(1).square().sum().item<double>();
  row[name + "_se"] = std::sqrt(squares * count / (count - 1)) / total;
}

/// Over all positions by their `weights`, if there are any, and within each group alike.
void add_weighted(Json& row, const std::string& name, const at::Tensor& values, const at::Tensor& weights,
                  const Batch& batch) {
  add_by_group(row, name, values, batch);
  if (weights.defined()) add_ratio(row, name, on_host(values) * weights, on_host(weights));
}

}  // namespace

void add_mean(Json& row, const std::string& name, const at::Tensor& values) {
  const auto numerators = on_host(values).unsqueeze(1);
  add_ratio(row, name, numerators, at::ones_like(numerators));
}

void add_by_group(Json& row, const std::string& name, const at::Tensor& values, const Batch& batch,
                  const at::Tensor& weights) {
  const auto numerators = on_host(values);
  const auto denominators = weights.defined() ? on_host(weights) : at::ones_like(numerators);
  add_ratio(row, name, numerators, denominators);
  for (const auto& [group, members] : batch.groups) {
    add_ratio(row, detail::concat(name, "_", group), numerators * members, denominators * members);
  }
}

void add_like_loss(Json& row, const std::string& name, const at::Tensor& values, const Batch& batch) {
  add_weighted(row, name, values, batch.weights, batch);
}

at::Tensor add_metrics(Json& row, const Model& model, const Batch& batch, const Interventions& interventions,
                       const CachedState& start) {
  const Answers answers = answer(model, batch, to_hooks(interventions, model, batch.inputs()), start);
  for (const auto& [name, values, weights, by_group] : scores_of(answers, batch)) {
    if (by_group) {
      add_weighted(row, name, values, weights, batch);
    } else {
      add_mean(row, name, values.squeeze(1));
    }
  }
  for (const auto& [name, count] : batch.counts) row[name] = count;
  return on_host(answers.losses);
}

Json rounded(const at::Tensor& values, int64_t decimals) {
  Json array = Json::array();
  if (values.dim() > 1) {
    for (const auto& row : values.cpu().unbind()) array.push_back(rounded(row, decimals));
    return array;
  }
  const auto numbers = (on_host(values).round(decimals) + 0.0).contiguous();  // the sum turns −0 into 0
  for (const double number : std::span(numbers.const_data_ptr<double>(), numbers.numel())) {
    array.push_back(std::isnan(number) ? Json() : Json(number));
  }
  return array;
}

Json integers(const at::Tensor& values) {
  const auto numbers = values.cpu().contiguous();
  return std::span(numbers.const_data_ptr<int64_t>(), numbers.numel());
}

}  // namespace abrupt::analysis
