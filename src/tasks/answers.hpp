#pragma once

#include "abrupt/model/transformer.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// What a model makes of each target. Both are [batch, position], on its device.
struct Answers {
  at::Tensor losses;
  at::Tensor predictions;
};

/// Goes slice by slice, so that all the logits are never held at once.
Answers answer(const Transformer& model, const Batch& batch, const Hooks& hooks);

}  // namespace abrupt
