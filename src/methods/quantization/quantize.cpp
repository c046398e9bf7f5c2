#include "abrupt/methods/quantization/quantize.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <map>

#include "abrupt/core/error.hpp"
#include "core/fp32_scope.hpp"
#include "core/names.hpp"
#include "methods/quantization/calibration.hpp"
#include "methods/quantization/quantized.hpp"
#include "model/attention_mask.hpp"
#include "model/slices.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {
namespace {

/// Some sequences on their way through the blocks.
struct HiddenSlice {
  at::Tensor states;
  at::Tensor mask;
};

/// Ends a pass at the tensor that was wanted of it.
struct PassStopped {
  at::Tensor tensor;
};

std::vector<HiddenSlice> embedded(const Model& model, const Inputs& inputs) {
  const Hook stop = {"blocks.0.hook_resid_pre",
                     [](const at::Tensor& states, const std::string&) -> at::Tensor { throw PassStopped{states}; }};
  const BlockForm& form = model.options().block;
  const int64_t size = std::max(slice_size(model, inputs.length()), 1024 / inputs.length());
  std::vector<HiddenSlice> all;
  for (int64_t first = 0; first < inputs.size(); first += size) {
    const Inputs slice = inputs.map([&](const at::Tensor& tensor) { return tensor.slice(0, first, first + size); });
    try {
      model.forward(slice, {stop});
    } catch (const PassStopped& stopped) {
      at::Tensor mask = slice.attention_mask;
      if (mask.defined())
        mask = visible_keys(mask, {form.causal, form.attention_window}, slice.length(), model.compute().device);
      all.push_back({stopped.tensor, mask});
    }
  }
  return all;
}

/// Quantizes one block's matrices, and takes the slices through it.
std::map<std::string, QuantizedMatrix> quantize_block(const Model& model, int64_t layer,
                                                      std::vector<HiddenSlice>& slices,
                                                      const QuantizationOptions& options) {
  const Weights weights = model.weights();
  const std::string prefix = block_prefix(layer);
  const ops::BlockWeights block = block_weights(weights, prefix);
  std::map<std::string, QuantizedMatrix> done;
  const auto pass = [&](const HiddenSlice& slice) {
    const ops::BlockCall call = {slice.states, block, model.options().block, {model.compute().device}, slice.mask};
    return ops::block_with_maps(call, [&](const char* name, const at::Tensor& input, const ops::Affine& affine) {
      const auto found = done.find(prefix + name);
      if (found == done.end()) throw PassStopped{input};
      return affine.bias.defined() ? found->second(input) + affine.bias : found->second(input);
    });
  };

  // The matrices of a group read the same input.
  using Group = std::vector<const char*>;
  for (const Group& group : {Group{"attn.query", "attn.key", "attn.value"}, Group{"attn.output"},
                             Group{"mlp.gate", "mlp.input"}, Group{"mlp.output"}}) {
    if (!block.has_mlp() && std::string_view(group.front()).starts_with("mlp.")) break;
    std::vector<at::Tensor> inputs;
    for (const HiddenSlice& slice : slices) {
      try {
        pass(slice);
      } catch (const PassStopped& stopped) {
        inputs.push_back(stopped.tensor.flatten(0, 1));
      }
      if (!options.gptq && options.rank == 0) break;  // which needs only the clipping
    }
    std::map<int64_t, solvers::Calibration> by_rank;
    for (const char* name : group) {
      const auto weight = weights.find(prefix + name + ".weight");
      if (weight == weights.end()) continue;
      const int64_t rank = solvers::correction_rank(weight->second.sizes(), options);
      done[prefix + name] = naming(weight->first, [&] {
        return by_rank.try_emplace(rank, inputs, rank, options).first->second.quantize(weight->second);
      });
    }
  }
  for (HiddenSlice& slice : slices) slice.states = pass(slice);
  return done;
}

}  // namespace

Weights quantize_weights(const Model& model, const Inputs& calibration, const QuantizationOptions& options,
                         const Monitor& monitor) {
  solvers::to_json(options);
  const Fp32Scope exact_products;
  if (model.architecture().weight_layout() == nullptr)
    throw InputError("only the built-in transformer can be quantized, and not if it is quantized already");
  if (calibration.empty() || std::min(calibration.size(), calibration.length()) < 1)
    throw InputError("quantizing needs some inputs to fit to");
  const at::NoGradGuard no_gradients;
  const Inputs needed = options.gptq || options.rank > 0 ? calibration : calibration.map([&](const at::Tensor& tensor) {
    return tensor.slice(0, 0, 1 + 1024 / calibration.length());
  });
  std::vector<HiddenSlice> slices = embedded(model.bare(), needed);
  Weights stored = model.weights();
  const int64_t layers = model.options().layers;
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (monitor.should_stop && monitor.should_stop()) throw Error("quantizing was stopped before block ", layer);
    for (const auto& [name, matrix] : quantize_block(model, layer, slices, options)) {
      stored.erase(name + ".weight");
      stored.merge(packed(name, matrix));
    }
    if (monitor.on_progress) monitor.on_progress({layer + 1, layers});
  }
  return stored;
}

Model quantize(const Model& model, const Inputs& calibration, const QuantizationOptions& options) {
  const Weights stored = quantize_weights(model, calibration, options);
  return unpacked_model(model.options(), model.dimensions(), model.compute(), options,
                        [&](const std::string& name) { return stored.at(name); })
      .with_permanent_hooks(model.permanent_hooks());
}

}  // namespace abrupt
