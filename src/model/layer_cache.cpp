#include "model/layer_cache.hpp"

#include <ATen/core/grad_mode.h>

#include "abrupt/model/inference.hpp"
#include "core/transfer.hpp"
#include "model/layout.hpp"
#include "model/transformer.hpp"

namespace abrupt {

LayerCache::LayerCache(const Model& model, const Inputs& inputs, int64_t layer) : model_(model), layer_(layer) {
  constexpr int64_t most_floats = 1 << 28;
  if (layer == 0 || !model.is_transformer() || inputs.size() * inputs.length() * model.options().width > most_floats)
    return;
  states_ = record(model, inputs, {block_prefix(layer) + "hook_resid_pre"}).begin()->second;
}

at::Tensor LayerCache::predict(const Inputs& slice, int64_t first, const Hooks& hooks) const {
  if (!states_.defined()) return abrupt::predict(model_, slice, hooks);
  const at::NoGradGuard no_gradients;
  const Inputs sent = slice.map([&](const at::Tensor& tensor) { return send(tensor, model_.compute().device); });
  Weights weights = model_.weights();
  for (const auto& [name, buffer] : model_.architecture().buffers()) weights[name] = buffer.to(model_.compute().device);
  return static_cast<const TransformerArchitecture&>(model_.architecture())
      .forward_from(layer_, states_.narrow(0, first, slice.size()), weights, sent.attention_mask,
                    ActiveHooks(model_, hooks, sent), model_.compute());
}

}  // namespace abrupt
