#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include <string_view>

#include "abrupt/core/error.hpp"

namespace abrupt::solvers {

/// The tensor without its gradient. Refuses one that is empty, has other than that many axes, or is not finite.
inline at::Tensor checked(const at::Tensor& tensor, int64_t axes, std::string_view name) {
  if (!tensor.defined()) throw InputError(name, " must be given");
  if (tensor.dim() != axes || tensor.numel() == 0) {
    throw InputError(name, " must be a ", axes == 1 ? "vector" : "matrix", " with some entries, but the shape is ",
                     tensor.sizes());
  }
  const auto [least, most] = tensor.aminmax();
  if (!(least.isfinite() & most.isfinite()).item<bool>()) throw InputError(name, " must hold no NaN or infinity");
  return tensor.detach();
}

/// Weights of `count` points, which are 1 each if they are undefined.
inline at::Tensor checked_weights(const at::Tensor& weights, int64_t count, const at::Tensor& like) {
  if (!weights.defined()) return like.new_ones({count});
  const at::Tensor given = checked(weights, 1, "the weights").to(like.options());
  if (given.size(0) != count) throw InputError("there are ", given.size(0), " weights for ", count, " points");
  if (given.min().item<double>() < 0 || given.max().item<double>() == 0)
    throw InputError("the weights must be 0 or more, and not all 0");
  return given;
}

}  // namespace abrupt::solvers
