#pragma once

#include <ATen/core/Tensor.h>

#include <utility>

namespace abrupt {

/// What a model reads: tokens, real features, or both. A tensor of tokens converts to it.
struct Inputs {
  Inputs() = default;
  Inputs(at::Tensor given_tokens, at::Tensor given_features = {}, at::Tensor given_mask = {})
      : tokens(std::move(given_tokens)), features(std::move(given_features)), attention_mask(std::move(given_mask)) {}

  at::Tensor tokens;    ///< int64 [batch, position]
  at::Tensor features;  ///< real [batch, position, feature]
  /// bool [batch, key] or [batch, query, key], true where attention may look. Undefined: everywhere.
  at::Tensor attention_mask;

  bool empty() const { return !tokens.defined() && !features.defined(); }
  int64_t size() const { return (tokens.defined() ? tokens : features).size(0); }
  int64_t length() const { return (tokens.defined() ? tokens : features).size(1); }

  /// The inputs with `change` applied to each tensor that is there.
  template <class Change>
  Inputs map(const Change& change) const {
    const auto changed = [&](const at::Tensor& tensor) { return tensor.defined() ? change(tensor) : tensor; };
    return {changed(tokens), changed(features), changed(attention_mask)};
  }
};

}  // namespace abrupt
