#include "model/transformer/growth.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "model/transformer/layout.hpp"

namespace abrupt {
namespace {

/// One block's parameters, by their names inside it. It holds the model's own tensors.
class BlockTensors {
 public:
  BlockTensors(const Model& model, int64_t layer) {
    for (const Parameter& parameter : model.parameters()) {
      if (parameter.layer == layer) tensors_[parameter.name.substr(block_prefix(layer).size())] = parameter.value;
    }
  }

  /// Copies the parameters whose names begin with `module`; by default all.
  void copy_from(const BlockTensors& source, const std::string& module = "") const {
    for (const auto& [name, tensor] : tensors_) {
      if (name.starts_with(module)) tensor.copy_(source.tensors_.at(name));
    }
  }

  /// The norm that ends a post-norm block.
  std::string last_norm() const { return tensors_.contains("mlp_norm.weight") ? "mlp_norm" : "attn_norm"; }

  /// Fills a module's weight with `value`, and any bias with 0.
  void reset(const std::string& module, double value) const {
    if (!tensors_.contains(module + ".weight")) return;
    tensors_.at(module + ".weight").fill_(value);
    if (tensors_.contains(module + ".bias")) tensors_.at(module + ".bias").zero_();
  }

  /// Lets a linear map read a plain norm as it would have read `norm` of `source`, with that gain and shift.
  void fold_into(const std::string& linear, const BlockTensors& source, const std::string& norm) const {
    if (!tensors_.contains(linear + ".weight")) return;
    const at::Tensor& matrix = tensors_.at(linear + ".weight");  // [outputs, width]
    if (tensors_.contains(linear + ".bias") && source.tensors_.contains(norm + ".bias"))
      tensors_.at(linear + ".bias").add_((matrix * source.tensors_.at(norm + ".bias")).sum(1));
    matrix.mul_(source.tensors_.at(norm + ".weight"));
  }

 private:
  Weights tensors_;
};

/// Makes a new block of a post-norm model the identity on normalized states. It reads them as `next` would have read
/// the output of `previous`, so it starts from attention and hidden units that are of use there.
void fit_after_plain_norm(const BlockTensors& added, const BlockTensors& previous, const BlockTensors& next) {
  for (const char* linear : {"attn.query", "attn.key", "attn.value"})
    added.fold_into(linear, previous, previous.last_norm());
  for (const char* linear : {"mlp.gate", "mlp.input"}) added.fold_into(linear, next, "attn_norm");
  added.reset("attn_norm", 1);
  added.reset("mlp_norm", 1);
}

/// Fills the blocks [first, end) of `grown` so that together they compute block `layer` of `model`.
void fill_blocks(const Model& grown, int64_t first, int64_t end, const Model& model, int64_t layer) {
  const NormPlace norm_place = model.options().block.norm_place;
  const BlockTensors old(model, layer), next(model, std::min(layer + 1, model.options().layers - 1));
  BlockTensors(grown, first).copy_from(old);
  for (int64_t index = first + 1; index < end; ++index) {
    const BlockTensors added(grown, index);
    added.copy_from(next);
    // Both branches add nothing. Where a norm ends a branch its gain is the zero, as a norm of 0 has no usable
    // gradient.
    const bool ends_in_norm = norm_place == NormPlace::branch_output;
    added.reset(ends_in_norm ? "attn_norm" : "attn.output", 0);
    added.reset(ends_in_norm ? "mlp_norm" : "mlp.output", 0);
    if (norm_place == NormPlace::post) fit_after_plain_norm(added, old, next);
  }
  if (norm_place != NormPlace::post) return;
  // A plain norm of a normalized state changes nothing, so the old block's gain and shift move to the last norm.
  BlockTensors(grown, first).reset(old.last_norm(), 1);
  BlockTensors(grown, end - 1).copy_from(old, old.last_norm());
}

/// The name in the deepened model of one of the model's hook points.
std::string deepened_point(const std::string& point, const ModelOptions& options, int64_t new_layers) {
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    if (!point.starts_with(block_prefix(layer))) continue;
    const std::string inside = point.substr(block_prefix(layer).size());
    const int64_t first = deepened_index(layer, options.layers, new_layers);
    const int64_t last = deepened_index(layer + 1, options.layers, new_layers) - 1;
    return block_prefix(inside == output_hook(options.block) ? last : first) + inside;
  }
  return point;
}

Hooks deepened_hooks(const Model& model, int64_t new_layers) {
  Hooks hooks;
  for (const Hook& hook : model.permanent_hooks()) {
    for (const std::string& point : model.hook_names(hook.pattern)) {
      const auto under_old_name = [hook, point](const at::Tensor& activation, const HookPoint& moved) {
        return hook.function(activation, {point, moved.inputs});
      };
      hooks.push_back({deepened_point(point, model.options(), new_layers), under_old_name, hook.attention_edit});
    }
  }
  return hooks;
}

}  // namespace

Model deepened(const Model& model, int64_t new_layers) {
  const at::NoGradGuard no_gradients;
  ModelOptions options = model.options();
  const int64_t layers = std::exchange(options.layers, new_layers);
  const Model grown(options, model.dimensions(), model.compute());
  for (const Parameter& parameter : model.parameters()) {
    if (!parameter.layer) grown.parameter(parameter.name).value.copy_(parameter.value);
  }
  for (int64_t layer = 0; layer < layers; ++layer) {
    fill_blocks(grown, deepened_index(layer, layers, new_layers), deepened_index(layer + 1, layers, new_layers), model,
                layer);
  }
  return grown.with_permanent_hooks(deepened_hooks(model, new_layers));
}

}  // namespace abrupt
