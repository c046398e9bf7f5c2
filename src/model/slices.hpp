#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "abrupt/model/model.hpp"

namespace abrupt {

/// How many sequences of that length a pass without gradients takes at once: 256, or fewer where a transformer's
/// largest activation would pass 64 MB, or on a GPU 256 MB.
int64_t slice_size(const Model& model, int64_t length);

/// The inputs in slices of that size.
std::vector<Inputs> slices(const Model& model, const Inputs& inputs);

int64_t longest_sequence(const Model& model);

/// The hook points of the attention patterns, one a block. A model may have none.
std::vector<std::string> pattern_points(const Model& model);

}  // namespace abrupt
