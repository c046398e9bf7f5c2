#pragma once

#include <vector>

#include "ops/block.hpp"

namespace abrupt::ops::cuda {

/// Linear maps of one input, which are applied as one product with their outputs side by side.
struct JoinedLinear {
  std::vector<Affine> parts;  ///< which get the gradients. All or none have a bias
  Affine joined{};            ///< their values, in the type of the product

  /// Rounds `input` to the type of the product. Its gradient has its own type, and the parts' gradients have theirs.
  at::Tensor operator()(const at::Tensor& input, std::optional<at::ScalarType> output_type = {}) const;
};

/// Fills in the `joined` of each, in one launch for all.
void join(const std::vector<JoinedLinear*>& maps, at::ScalarType type);

}  // namespace abrupt::ops::cuda
