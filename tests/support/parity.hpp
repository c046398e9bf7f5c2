#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/tensor.h>

#include "abrupt/tasks/task.hpp"

namespace abrupt::test {

/// A user's task on finite sets: the tokens 0 … 9 are trained on, 10 … 12 held out, and the class is their parity.
class Parity : public Task {
 public:
  TaskInfo info() const override {
    return {.dimensions = {.vocabulary = 13, .positions = 1, .outputs = 13},
            .splits = {{"train", 10}, {"held_out", 3}}};
  }

  Batch batch(const std::string& split, std::span<Example> examples) const override {
    std::vector<int64_t> numbers;
    for (const Example& example : examples) numbers.push_back(example.index + (split == "train" ? 0 : 10));
    const at::Tensor tokens = at::tensor(numbers).view({-1, 1});
    return {.tokens = tokens, .targets = tokens % 2, .loss = Loss::cross_entropy};
  }
};

}  // namespace abrupt::test
