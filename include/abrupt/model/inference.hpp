#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "abrupt/model/model.hpp"

namespace abrupt {

// These take no gradients, and go through the inputs in slices of at most 256 sequences, so a hook is called once a
// slice. The results are on the model's device.

/// The model's outputs, [batch, position, output].
at::Tensor predict(const Model& model, const Inputs& inputs, const Hooks& hooks = {});

/// The activations at the hook points that match `patterns`, after `hooks` have edited them.
Activations record(const Model& model, const Inputs& inputs, const std::vector<std::string>& patterns,
                   const Hooks& hooks = {});

/// Greedy decoding: the `count` tokens [batch, count] with which a causal model goes on from `prompts`. Hooks always
/// see sequences of the full length, so an edit of one position is the same throughout, and are called up to `count`
/// times.
at::Tensor generate(const Model& model, const at::Tensor& prompts, int64_t count, const Hooks& hooks = {});

}  // namespace abrupt
