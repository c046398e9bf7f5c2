#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <optional>
#include <string>
#include <utility>

namespace abrupt {

/// Which examples of a run's training a call is for. Whatever it draws, such as dropout, is a function of these.
struct TrainingPass {
  uint64_t seed = 0;
  int64_t step = 0;
  int64_t first_example = 0;  ///< in the step's batch
};

/// What a model reads: tokens, real features, or both. A tensor of tokens converts to it.
struct Inputs {
  Inputs() = default;
  Inputs(at::Tensor given_tokens, at::Tensor given_features = {}, at::Tensor given_mask = {})
      : tokens(std::move(given_tokens)), features(std::move(given_features)), attention_mask(std::move(given_mask)) {}

  at::Tensor tokens;    ///< int64 [batch, position]
  at::Tensor features;  ///< real [batch, position, feature]
  /// bool [batch, key] or [batch, query, key], true where attention may look. Undefined: everywhere.
  at::Tensor attention_mask;
  std::optional<TrainingPass> training;  ///< empty in evaluation
  /// The `targets`, `weights` and each `group NAME` of the batch that these are the inputs of, if any. They stay on the
  /// CPU, and only the relations of interventions read them.
  std::map<std::string, at::Tensor> labels;

  bool empty() const { return !tokens.defined() && !features.defined(); }
  int64_t size() const { return (tokens.defined() ? tokens : features).size(0); }
  int64_t length() const { return (tokens.defined() ? tokens : features).size(1); }

  /// The inputs with `change` applied to each tensor that the model reads.
  template <class Change>
  Inputs map(const Change& change) const {
    const auto changed = [&](const at::Tensor& tensor) { return tensor.defined() ? change(tensor) : tensor; };
    Inputs mapped = {changed(tokens), changed(features), changed(attention_mask)};
    mapped.training = training;
    mapped.labels = labels;
    return mapped;
  }

  /// The sequences from `begin` up to `end`, or to their own end.
  Inputs slice(int64_t begin, int64_t end) const {
    Inputs part = map([&](const at::Tensor& tensor) { return tensor.slice(0, begin, end); });
    for (auto& [name, tensor] : part.labels) tensor = tensor.slice(0, begin, end);
    if (part.training) part.training->first_example += begin;
    return part;
  }
};

}  // namespace abrupt
