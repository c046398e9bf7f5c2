#include <ATen/TensorOperators.h>

#include "methods/causal/models/network.hpp"
#include "model/named.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {
namespace causal {
namespace {

/// Scetbon et al., "A Fixed-Point Approach for Causal Generative Modeling" (2024). From a row x to f(x), in which each
/// variable reads only its possible causes.
class Fip : public Network {
 public:
  Fip(Fields& fields, int64_t variables) : variables_(variables) { sizes_.read(fields); }

  std::vector<PlannedParameter> parameters() const override {
    Layout layout;
    layout.add_embedding("embed.weight", variables_, sizes_.width, Component::token_embedding);
    layout.add_embedding("pos_embed.weight", variables_, sizes_.width, Component::position_embedding);
    for (int64_t layer = 0; layer < sizes_.layers; ++layer) {
      const std::string prefix = block_prefix(layer);
      layout.layer = layer;
      layout.add_attention(prefix, sizes_);
      layout.add_norm(prefix + "attn_norm", sizes_.width);
      layout.add_mlp(prefix, sizes_);
      layout.add_norm(prefix + "mlp_norm", sizes_.width);
    }
    layout.layer.reset();
    for (const char* name : {"readout.scales", "readout.shifts"})
      layout.add_embedding(name, variables_, sizes_.width, Component::readout);
    layout.add_linear("readout", 1, sizes_.width, Component::readout);
    return layout.parameters;
  }

  at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                     const Compute& compute) const override {
    const Pass pass = {weights, hook, compute};
    const auto of_variables = [&](const char* name) { return weights.at(name).narrow(0, 0, inputs.length()); };
    const at::Tensor cells = inputs.features.squeeze(2), causes = causes_in(inputs);
    const at::Tensor directions = of_variables("embed.weight"), offsets = of_variables("pos_embed.weight");
    at::Tensor state = offsets.expand({inputs.size(), -1, -1});
    for (int64_t layer = 0; layer < sizes_.layers; ++layer) {
      const std::string prefix = block_prefix(layer), input = prefix + "hook_resid_pre",
                        output = prefix + "hook_normalized_resid_post";
      const auto named = [&](const char* name) { return affine(weights, prefix + name); };
      const ops::FipBlockWeights block = {pass.attention(prefix, sizes_.heads), named("attn_norm"), named("mlp.input"),
                                          named("mlp.output"), named("mlp_norm")};
      state = hook(output,
                   ops::fip_block({hook(input, state), cells, directions, offsets, causes, block, compute,
                                   hook.any(inside_block(prefix, input, output)) ? tap_of(hook, prefix) : nullptr}));
    }
    // w · (state × scales + shifts) + b
    const at::Tensor of_state = (state * (of_variables("readout.scales") * weights.at("readout.weight"))).sum(2, true);
    return of_state + pass.read_out("readout", of_variables("readout.shifts"));
  }

  std::vector<std::string> hook_points() const override {
    return in_each_layer({"hook_resid_pre", "hook_embed", "attn.hook_q", "attn.hook_k", "attn.hook_v",
                          "attn.hook_attn_scores", "attn.hook_pattern", "attn.hook_z", "hook_attn_out",
                          "hook_resid_mid", "mlp.hook_pre", "mlp.hook_post", "hook_mlp_out", "hook_resid_post",
                          "hook_normalized_resid_post"});
  }

  std::vector<std::string> state_points() const override { return in_each_layer({"hook_normalized_resid_post"}); }
  std::vector<std::string> patch_points() const override { return in_each_layer({"attn.hook_z"}); }

 private:
  std::vector<std::string> in_each_layer(std::initializer_list<const char*> names) const {
    return in_blocks("", sizes_.layers, names);
  }

  Sizes sizes_ = {.width = 128, .layers = 2, .heads = 8, .head_width = 32, .mlp_width = 128};
  int64_t variables_;
};

}  // namespace
}  // namespace causal

std::unique_ptr<Architecture> read_fip(Fields& fields, const Dimensions& dimensions) {
  causal::require_task(fields, dimensions, dimensions.features == 1 && dimensions.outputs == 1,
                       "causal_table or random_causal_table");
  return std::make_unique<causal::Fip>(fields, dimensions.positions);
}

}  // namespace abrupt
