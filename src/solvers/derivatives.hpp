#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <functional>
#include <string_view>
#include <vector>

#include "abrupt/core/error.hpp"

// Derivatives with respect to many tensors, as one flat vector.

namespace abrupt::solvers {

using Tensors = std::vector<at::Tensor>;
/// A linear map of vectors.
using Operator = std::function<at::Tensor(const at::Tensor& vector)>;

/// A derivative has overflowed.
struct NotFinite : InputError {
  using InputError::InputError;
};

/// Refuses parameters that cannot be differentiated together.
void check_parameters(const Tensors& parameters);

at::Tensor flat(const Tensors& tensors);
/// Views of `vector`, shaped like `tensors`.
Tensors shaped_like(const Tensors& tensors, const at::Tensor& vector);

/// Of a scalar loss, with zeros for a parameter that it does not use.
Tensors gradients(const at::Tensor& loss, const Tensors& parameters, bool differentiable = false);

/// Products with the Hessian of `loss`. It keeps the gradient's graph, so each costs one backward pass through that.
Operator hessian_of(const at::Tensor& loss, const Tensors& parameters);

/// From a direction to the derivative of each entry of `values` along it.
Operator jacobian_of(const at::Tensor& values, const Tensors& parameters);

/// The mean of |∂ output / ∂ input| over `rows` [row, input], as [output, input], for a function of each row alone.
at::Tensor mean_absolute_jacobian(const std::function<at::Tensor(const at::Tensor& rows)>& function,
                                  const at::Tensor& rows);

/// LibTorch's generator, seeded from a stream of ours. For draws that nothing stored depends on.
at::Generator generator_of(uint64_t seed, std::string_view stream, uint64_t index = 0, c10::Device device = c10::kCPU);

}  // namespace abrupt::solvers
