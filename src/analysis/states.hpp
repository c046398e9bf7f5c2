#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abrupt/model/transformer.hpp"

namespace abrupt::analysis {

/// The hook point `name` of a block.
std::string block_hook(int64_t layer, const std::string& name);

/// The hook points of the first block's input and of each block's output. None is inside a fused block.
std::vector<std::string> state_hooks(const Transformer& model);

int64_t longest_sequence(const Transformer& model);

/// Refuses models whose parameters cannot be compared one by one.
void require_same_shape(const Transformer& model, const Transformer& other);

}  // namespace abrupt::analysis
