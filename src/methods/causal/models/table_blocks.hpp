#pragma once

#include "methods/causal/models/network.hpp"

namespace abrupt::causal {

/// Adds a pre-norm layer whose queries, keys and values each have a norm of their own.
void add_pre_norm_layer(Layout& layout, const std::string& prefix, const Sizes& sizes);

/// Blocks over the cells of tables, [table, variable, sample, width]. Each has one such layer across the samples and
/// one across the variables.
struct TableBlocks {
  std::string prefix;
  Sizes sizes;

  void add_to(Layout& layout) const;
  std::vector<std::string> hook_points() const;

  /// Variables first, and with softmax attention between all of them.
  at::Tensor without_graph(const Pass& pass, at::Tensor state) const;
  /// Samples first, and with causal attention from each variable to its `parents` [table, effect, cause].
  at::Tensor with_graph(const Pass& pass, at::Tensor state, const at::Tensor& parents) const;
};

}  // namespace abrupt::causal
