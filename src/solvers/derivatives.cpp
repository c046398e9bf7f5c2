#include "solvers/derivatives.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

#include <set>

#include "abrupt/core/error.hpp"
#include "abrupt/core/random.hpp"

namespace abrupt::solvers {
namespace {

/// The gradient of Σ weights × outputs. Outputs that depend on nothing count for nothing.
Tensors pulled_back(const Tensors& outputs, const Tensors& weights, const Tensors& inputs, bool keeps,
                    bool differentiable = false) {
  Tensors used, their_weights;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    used.push_back(outputs[i]);
    their_weights.push_back(weights[i]);
  }
  Tensors found = used.empty() ? Tensors(inputs.size())
                               : torch::autograd::grad(used, inputs, their_weights, keeps, differentiable, true);
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].defined()) found[i] = at::zeros_like(inputs[i]);
  }
  return found;
}

}  // namespace

void check_parameters(const Tensors& parameters) {
  if (parameters.empty()) throw InputError("there are no parameters that need a gradient");
  std::set<const void*> seen;
  for (const at::Tensor& parameter : parameters) {
    if (!parameter.requires_grad()) throw InputError("parameter ", seen.size(), " needs no gradient");
    if (parameter.scalar_type() != at::kFloat && parameter.scalar_type() != at::kDouble) {
      throw InputError("parameter ", seen.size(), " is ", parameter.scalar_type(), ", but must be fp32 or fp64");
    }
    if (parameter.dtype() != parameters.front().dtype() || parameter.device() != parameters.front().device()) {
      throw InputError("parameter ", seen.size(), " has another type or device than the first");
    }
    if (!seen.insert(parameter.unsafeGetTensorImpl()).second)
      throw InputError("parameter ", seen.size(), " is given twice");
  }
}

at::Tensor flat(const Tensors& tensors) {
  Tensors vectors;
  for (const at::Tensor& tensor : tensors) vectors.push_back(tensor.detach().flatten());
  return at::cat(vectors);
}

Tensors shaped_like(const Tensors& tensors, const at::Tensor& vector) {
  Tensors views;
  int64_t first = 0;
  for (const at::Tensor& tensor : tensors) {
    views.push_back(vector.narrow(0, first, tensor.numel()).view(tensor.sizes()));
    first += tensor.numel();
  }
  return views;
}

Tensors gradients(const at::Tensor& loss, const Tensors& parameters, bool differentiable) {
  if (loss.numel() != 1) throw InputError("the loss must be one number, but has shape ", loss.sizes());
  if (!loss.requires_grad()) throw InputError("the loss has no gradient; it must be computed from the parameters");
  return pulled_back({loss}, {{}}, parameters, differentiable, differentiable);
}

Operator hessian_of(const at::Tensor& loss, const Tensors& parameters) {
  return [parameters, slopes = gradients(loss, parameters, true)](const at::Tensor& vector) {
    return flat(pulled_back(slopes, shaped_like(parameters, vector), parameters, true));
  };
}

Operator jacobian_of(const at::Tensor& values, const Tensors& parameters) {
  // The gradient of Σ weights × values is linear in the weights, so its own gradient transposes the Jacobian back.
  const at::Tensor weights = at::zeros_like(values).requires_grad_();
  return [=, slopes = pulled_back({values}, {weights}, parameters, true, true)](const at::Tensor& direction) {
    return pulled_back(slopes, shaped_like(parameters, direction), {weights}, true).front();
  };
}

at::Tensor mean_absolute_jacobian(const std::function<at::Tensor(const at::Tensor& rows)>& function,
                                  const at::Tensor& rows) {
  const at::AutoGradMode with_gradients(true);
  const at::Tensor inputs = rows.detach().requires_grad_();
  Tensors slopes = function(inputs).sum(0).unbind();
  for (at::Tensor& output : slopes)
    output = torch::autograd::grad({output}, {inputs}, {}, /*retain_graph=*/true).front().abs().mean(0);
  return at::stack(slopes);
}

at::Generator generator_of(uint64_t seed, std::string_view stream, uint64_t index, c10::Device device) {
  const uint64_t bits = Random(seed, stream, index).bits();
  if (device.is_cpu()) return at::detail::createCPUGenerator(bits);
  at::Generator generator =
      at::globalContext().getAcceleratorHooksInterface(device.type()).getNewGenerator(device.index());
  generator.set_current_seed(bits);
  return generator;
}

}  // namespace abrupt::solvers
