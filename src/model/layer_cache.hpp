#pragma once

#include <map>

#include "abrupt/model/model.hpp"

namespace abrupt {

/// What a block reads for some inputs, so that a pass that changes nothing below it can start there.
struct CachedState {
  int64_t layer = 0;
  at::Tensor states{};  ///< if undefined, a pass starts from the inputs

  /// What `predict` gives for `slice`, which is the inputs' sequences from `first` on.
  at::Tensor predict(const Model& model, const Inputs& slice, int64_t first, const Hooks& hooks) const;
};

/// The states at a model's entry points, or at evenly spaced ones where all would pass 1 GB.
class LayerCache {
 public:
  LayerCache(const Model& model, const Inputs& inputs);

  /// The last state at or below `layer`.
  const CachedState& below(int64_t layer) const { return std::prev(by_layer_.upper_bound(layer))->second; }

 private:
  std::map<int64_t, CachedState> by_layer_ = {{0, {}}};
};

}  // namespace abrupt
