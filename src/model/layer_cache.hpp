#pragma once

#include <vector>

#include "abrupt/model/model.hpp"

namespace abrupt {

/// What one block of a model reads for some inputs, so that passes whose hooks lie in or after it can start there.
class LayerCache {
 public:
  /// Caches nothing of a model that is not the built-in transformer, or whose states would pass 1 GB.
  LayerCache(const Model& model, const Inputs& inputs, int64_t layer);

  /// What `predict` gives for `slice`, which is the inputs' sequences from `first` on.
  at::Tensor predict(const Inputs& slice, int64_t first, const Hooks& hooks) const;

 private:
  Model model_;
  int64_t layer_;
  at::Tensor states_;
};

}  // namespace abrupt
