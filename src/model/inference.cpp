#include "abrupt/model/inference.hpp"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "core/names.hpp"
#include "model/hook_points.hpp"
#include "model/slices.hpp"

namespace abrupt {
namespace {

/// Copies a slice to row `first` of `whole`, which it creates with `rows` rows if need be.
void place(const at::Tensor& slice, at::Tensor& whole, int64_t first, int64_t rows) {
  if (!whole.defined()) {
    std::vector<int64_t> shape = slice.sizes().vec();
    shape[0] = rows;
    whole = at::empty(shape, slice.options());
  }
  whole.narrow(0, first, slice.size(0)).copy_(slice);
}

}  // namespace

int64_t longest_sequence(const Model& model) {
  return model.architecture().model_sizes().positions.value_or(model.dimensions().positions);
}

std::vector<std::string> pattern_points(const Model& model) {
  return points_in_blocks(model.architecture(), "attn.hook_pattern");
}

int64_t slice_size(const Model& model, int64_t length) {
  int64_t widest = model.dimensions().outputs;
  if (const ModelSizes sizes = model.architecture().model_sizes(); sizes.width > 0) {
    widest = std::max({widest, sizes.width, sizes.mlp_width, sizes.heads * std::max(length, sizes.head_width)});
  } else {
    widest = std::max(widest, 256 * model.dimensions().features);  // in case it embeds each feature
  }
  const int64_t most_floats = model.compute().device.is_cpu() ? 1 << 24 : 1 << 26;
  return std::clamp<int64_t>(most_floats / std::max<int64_t>(length * widest, 1), 1, 256);
}

std::vector<Inputs> slices(const Model& model, const Inputs& inputs) {
  const at::Tensor& any = inputs.tokens.defined() ? inputs.tokens : inputs.features;
  if (!any.defined() || any.dim() < 2 || any.numel() == 0) return {inputs};  // for the model to refuse
  const int64_t size = slice_size(model, inputs.length());
  std::vector<Inputs> parts;
  for (int64_t first = 0; first < inputs.size(); first += size) {
    parts.push_back(inputs.slice(first, first + size));
  }
  return parts;
}

at::Tensor predict(const Model& model, const Inputs& inputs, const Hooks& hooks) {
  const at::NoGradGuard no_gradients;
  const std::vector<Inputs> parts = slices(model, inputs);
  if (parts.size() == 1) return model.forward(inputs, hooks);
  at::Tensor outputs;
  int64_t first = 0;
  for (const Inputs& slice : parts) {
    place(model.forward(slice, hooks), outputs, first, inputs.size());
    first += slice.size();
  }
  return outputs;
}

Activations record(const Model& model, const Inputs& inputs, const std::vector<std::string>& patterns,
                   const Hooks& hooks) {
  const at::NoGradGuard no_gradients;
  Activations recorded;
  int64_t first = 0;
  Hooks all = hooks;
  for (const std::string& pattern : patterns) {
    all.push_back({pattern, [&](const at::Tensor& activation, const HookPoint& point) {
                     if (activation.dim() == 0 || activation.size(0) != point.inputs.size()) {
                       throw InputError(point.name, " cannot be recorded, as its shape ", activation.sizes(),
                                        " does not begin with the batch");
                     }
                     place(activation, recorded[point.name], first, inputs.size());
                     return activation;
                   }});
  }
  for (const Inputs& slice : slices(model, inputs)) {
    model.forward(slice, all);
    first += slice.size();
  }
  return recorded;
}

}  // namespace abrupt
