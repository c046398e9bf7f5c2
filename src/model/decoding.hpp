#pragma once

#include <ATen/core/Tensor.h>

#include "abrupt/model/model.hpp"

namespace abrupt {

/// The likeliest next token at each position, [batch, position] on the model's device, when all tokens after the first
/// `prompt_length` are the model's own. What `draft` holds there changes only the time that this takes.
/// `first_pass` is the likeliest next tokens for `draft` as it is.
at::Tensor decode(const Model& model, const at::Tensor& draft, int64_t prompt_length, const Hooks& hooks,
                  const at::Tensor& first_pass);

}  // namespace abrupt
