#include "model/layer_cache.hpp"

#include <ATen/core/grad_mode.h>

#include "abrupt/model/inference.hpp"

namespace abrupt {

LayerCache::LayerCache(const Model& model, const Inputs& inputs) {
  constexpr int64_t most_floats = 1 << 28;
  const std::vector<std::string> entry_points = model.architecture().entry_points();
  const int64_t layers = std::ssize(entry_points), width = model.architecture().model_sizes().width;
  // A permanent hook on a cached state would act on it twice.
  if (layers == 0 || width == 0 || !model.permanent_hooks().empty()) return;
  const int64_t room = most_floats / (inputs.size() * inputs.length() * width);
  const int64_t spacing = (layers + room) / (room + 1);
  std::vector<std::string> points;
  for (int64_t layer = spacing; layer < layers; layer += spacing) points.push_back(entry_points[layer]);
  if (points.empty()) return;
  const Activations states = record(model, inputs, points);
  for (int64_t index = 1; index <= std::ssize(points); ++index) {
    by_layer_[index * spacing] = {index * spacing, states.at(points[index - 1])};
  }
}

at::Tensor CachedState::predict(const Model& model, const Inputs& slice, int64_t first, const Hooks& hooks) const {
  if (!states.defined()) return abrupt::predict(model, slice, hooks);
  const at::NoGradGuard no_gradients;
  return model.forward_from(layer, states.narrow(0, first, slice.size()), slice, hooks);
}

}  // namespace abrupt
