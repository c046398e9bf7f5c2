#pragma once

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/ones.h>

#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// The `questions` [batch, length] and then the token `ask`, at which alone the model must give one of `answers`.
inline Batch answered_last(const at::Tensor& questions, int64_t ask, const at::Tensor& answers) {
  const auto at_last = [&](const at::Tensor& values) {
    return at::constant_pad_nd(values.unsqueeze(1), {questions.size(1), 0});
  };
  return {.tokens = at::constant_pad_nd(questions, {0, 1}, ask),
          .targets = at_last(answers),
          .loss = Loss::cross_entropy,
          .weights = at_last(at::ones(answers.sizes()))};
}

}  // namespace abrupt
