#include "methods/causal/models/table_blocks.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/layer_norm.h>

#include "model/named.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt::causal {
namespace {

/// The attention's maps with their norms' weights and biases folded in, so that one norm without any serves all three.
ops::AttentionWeights with_norms(const Pass& pass, const std::string& prefix, int64_t heads) {
  ops::AttentionWeights maps = pass.attention(prefix, heads);
  for (const auto& [map, name] :
       {std::pair(&maps.query, "query_norm"), {&maps.key, "key_norm"}, {&maps.value, "value_norm"}}) {
    const auto [scale, shift] = affine(pass.weights, prefix + name);
    *map = {map->weight * scale, (map->weight * shift).sum(1) + map->bias};
  }
  return maps;
}

/// Along the third of four axes. With its norms folded, this is the transformer's own block.
at::Tensor softmax_layer(const Pass& pass, const std::string& prefix, const Sizes& sizes, const at::Tensor& state) {
  const auto [query, key, value, output, heads] = with_norms(pass, prefix, sizes.heads);
  const auto named = [&](const char* name) { return affine(pass.weights, prefix + name); };
  const ops::Affine plain_norm = {state.new_ones({sizes.width}), state.new_zeros({sizes.width})};
  const ops::BlockWeights weights = {
      query, key, value, output, plain_norm, named("mlp.input"), named("mlp.output"), named("mlp_norm")};
  const BlockForm form = {.heads = heads,
                          .norm_place = NormPlace::pre,
                          .norm_epsilon = ops::causal_norm_epsilon,
                          .activation = Activation::relu,
                          .head_width = sizes.head_width};
  return ops::block({state.flatten(0, 1), weights, form, pass.compute}).view(state.sizes());
}

at::Tensor causal_layer(const Pass& pass, const std::string& prefix, const Sizes& sizes, const at::Tensor& state,
                        const at::Tensor& mask) {
  const at::Tensor normalized = at::layer_norm(state, {sizes.width}, {}, {}, ops::causal_norm_epsilon);
  const at::Tensor middle =
      state + ops::causal_attention(normalized, normalized, normalized, mask, with_norms(pass, prefix, sizes.heads),
                                    pass.compute.precision);
  return middle + pass.mlp(prefix, pass.norm(prefix + "mlp_norm", middle));
}

}  // namespace

void add_pre_norm_layer(Layout& layout, const std::string& prefix, const Sizes& sizes) {
  for (const char* name : {"query_norm", "key_norm", "value_norm"}) layout.add_norm(prefix + name, sizes.width);
  layout.add_attention(prefix, sizes);
  layout.add_norm(prefix + "mlp_norm", sizes.width);
  layout.add_mlp(prefix, sizes);
}

void TableBlocks::add_to(Layout& layout) const {
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    layout.layer = layer;
    for (const char* axis : {"samples.", "variables."})
      add_pre_norm_layer(layout, prefix + block_prefix(layer) + axis, sizes);
  }
  layout.layer.reset();
}

std::vector<std::string> TableBlocks::hook_points() const {
  return in_blocks(prefix, sizes.layers, {"hook_resid_mid", "hook_resid_post"});
}

at::Tensor TableBlocks::without_graph(const Pass& pass, at::Tensor state) const {
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    const std::string block = prefix + block_prefix(layer);
    state = softmax_layer(pass, block + "variables.", sizes, state.transpose(1, 2)).transpose(1, 2);
    state = softmax_layer(pass, block + "samples.", sizes, pass.hook(block + "hook_resid_mid", state));
    state = pass.hook(block + "hook_resid_post", state);
  }
  return state;
}

at::Tensor TableBlocks::with_graph(const Pass& pass, at::Tensor state, const at::Tensor& parents) const {
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    const std::string block = prefix + block_prefix(layer);
    state = pass.hook(block + "hook_resid_mid", softmax_layer(pass, block + "samples.", sizes, state));
    state = causal_layer(pass, block + "variables.", sizes, state.transpose(1, 2).contiguous(), parents.unsqueeze(1));
    state = pass.hook(block + "hook_resid_post", state.transpose(1, 2));
  }
  return state;
}

}  // namespace abrupt::causal
