#include "model/transformer/transformer.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

#include <array>

#include "abrupt/model/model.hpp"
#include "model/attention_mask.hpp"
#include "model/dropout.hpp"
#include "model/first_values.hpp"
#include "model/named.hpp"
#include "model/scaling.hpp"
#include "model/transformer/layout.hpp"
#include "model/transformer/options_json.hpp"
#include "ops/cuda/block.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/embedding.hpp"
#include "ops/readout.hpp"

namespace abrupt {
namespace {

/// For `Input::values`: [2, vocabulary, 1], each token's value and whether it is the mask.
constexpr const char* token_features = "token_features";

bool hooks_below(const ActiveHooks& hook, const std::string& prefix) {
  return hook.any([&](const std::string& point) { return point.starts_with(prefix); });
}

/// A mask [batch, key] marks padding, which takes no position from the tokens after it. Undefined for any other mask.
at::Tensor position_ids(const at::Tensor& mask) {
  if (!mask.defined() || mask.dim() != 2) return {};
  return at::where(mask, mask.cumsum(1) - 1, at::arange(mask.size(1), mask.options().dtype(at::kLong)));
}

/// From the last block's output to what the readout reads.
at::Tensor before_readout(at::Tensor state, const Weights& weights, const ModelOptions& options,
                          const ActiveHooks& hook, Precision precision) {
  const auto normalized = [&](const at::Tensor& input, const char* parameters, const std::string& point) {
    return ops::normalize(input, affine(weights, parameters), options.block,
                          hooks_below(hook, point) ? tap_of(hook) : nullptr, point);
  };
  if (options.block.norm_place != NormPlace::post) state = normalized(state, "final_norm", "ln_final");
  if (!options.readout_transform) return state;
  const at::Tensor dense = ops::linear(state, affine(weights, "readout_transform"), precision);
  return normalized(ops::activate(dense, options.block.activation), "readout_norm", "mlm_head.ln");
}

}  // namespace

ops::BlockWeights block_weights(const Weights& weights, const std::string& prefix) {
  const auto at = [&](const char* name) { return affine(weights, prefix + name); };
  return {at("attn.query"), at("attn.key"),        at("attn.value"),   at("attn.output"),
          at("attn_norm"),  at("mlp.input"),       at("mlp.output"),   at("mlp_norm"),
          at("mlp.gate"),   at("attn.query_norm"), at("attn.key_norm")};
}

Model::Model(ModelOptions options, Dimensions dimensions, Compute compute) {
  auto transformer = std::make_shared<TransformerArchitecture>(std::move(options), dimensions);
  *this = of(std::move(transformer), std::move(dimensions), compute);
}

TransformerArchitecture::TransformerArchitecture(ModelOptions options, Dimensions dimensions)
    : options_(filled_in(std::move(options), dimensions)), dimensions_(std::move(dimensions)) {
  Fields check(Json::object(), "model");
  read_model(check, options_, dimensions_);
}

std::vector<PlannedParameter> TransformerArchitecture::parameters() const {
  return plan_parameters(options_, dimensions_);
}

Weights TransformerArchitecture::buffers() const {
  if (options_.input != Input::values) return {};
  const at::Tensor values = at::tensor(dimensions_.token_values).unsqueeze(1);
  return {{token_features, at::stack({values.nan_to_num(0), values.isnan().to(at::kFloat)})}};
}

at::Tensor TransformerArchitecture::token_embeddings(const Weights& weights) const {
  if (options_.input == Input::tokens) return affine(weights, "embed").weight;
  // Not a matrix product, which TF32 would round.
  const at::Tensor &features = weights.at(token_features), &map = weights.at("value_embed.weight");
  return (features[0] * map[0]).addcmul(features[1], map[1]);
}

void TransformerArchitecture::initialize(const Parameter& parameter, uint64_t seed) const {
  const InitialDeviations& of = options_.init_std;
  const std::array deviations = {of.attention, of.mlp, of.token_embedding, of.position_embedding, of.readout};
  const at::Tensor value = parameter.value.detach();
  const double factor = factor_for(parameter, options_.init_scaling, options_.layers);
  if (parameter.role == Role::vector) {
    value.fill_(parameter.name.ends_with(".bias") ? 0 : factor);
  } else {
    fill_normal(parameter, seed, factor * deviations.at(static_cast<size_t>(parameter.component)));
  }
  constrain(parameter);
}

void TransformerArchitecture::constrain(const Parameter& parameter) const {
  if (parameter.name == "embed.weight" && options_.zero_token) parameter.value.detach()[*options_.zero_token].zero_();
}

ModelSizes TransformerArchitecture::model_sizes() const {
  return {options_.layers,         options_.width,     options_.mlp_width.value_or(0),  options_.block.heads,
          head_width_of(options_), options_.positions, options_.block.attention_window, options_.block.key_heads};
}

std::string TransformerArchitecture::training_kernels(const Compute& compute, bool has_mask) const {
  if (options_.mlp_width == 0 && (compute.kernels == Kernels::fused || !compute.device.is_cpu())) return "reference";
  return has_mask || options_.dropout > 0 ? "reference" : ops::block_kernels(options_.block, compute);
}

Json TransformerArchitecture::kernel_details(const Compute& compute, bool has_mask) const {
  if (training_kernels(compute, has_mask) != "fused") return Json::object();
  const auto attention = ops::cuda::choose_attention(options_.block, options_.width, dimensions_.positions, compute);
  Json details = {{"attention", std::array{"kernel", "definition", "libtorch"}.at(static_cast<size_t>(attention))}};
  if (ops::cuda::has_kernels(compute.device)) details["instruction_set"] = "cuda";
  return details;
}

at::Tensor TransformerArchitecture::normalize_last_state(const at::Tensor& state, const Weights& weights) const {
  if (options_.block.norm_place == NormPlace::post) return state;
  return ops::normalize(state, affine(weights, "final_norm"), options_.block);
}

at::Tensor TransformerArchitecture::forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                                            const Compute& compute) const {
  const BlockForm& form = options_.block;
  const ops::EmbeddingWeights embedding = {
      .tokens = token_embeddings(weights),
      .positions = affine(weights, "pos_embed").weight,
      .norm = affine(weights, "embed_norm"),
      .fixed_token = options_.zero_token ? options_.zero_token : options_.padding_token,
      .token_type = affine(weights, "type_embed").weight,
      .features = affine(weights, "feature_embed").weight};
  const bool taps_norm = hooks_below(hook, "embed.ln");
  const at::Tensor state =
      ops::embed({inputs.tokens, embedding, form, compute.kernels, inputs.features,
                  taps_norm || hooks_below(hook, "hook_") ? tap_of(hook) : nullptr, taps_norm,
                  embedding.positions.defined() ? position_ids(inputs.attention_mask) : at::Tensor()});
  return forward_from(0, dropped_out(state, inputs, "embed"), weights, inputs.attention_mask, hook, compute);
}

at::Tensor TransformerArchitecture::dropped_out(const at::Tensor& activation, const Inputs& inputs,
                                                const std::string& point) const {
  return inputs.training && options_.dropout > 0 ? drop_out(activation, options_.dropout, *inputs.training, point)
                                                 : activation;
}

at::Tensor TransformerArchitecture::block(const ops::BlockCall& call, const std::string& /*prefix*/,
                                          const Weights& /*weights*/) const {
  return ops::block(call);
}

at::Tensor TransformerArchitecture::through_block(at::Tensor state, const std::string& prefix, const Weights& weights,
                                                  const at::Tensor& mask, const ActiveHooks& hook,
                                                  const Compute& compute) const {
  const std::string input = prefix + "hook_resid_pre", output = prefix + output_hook(options_.block);
  state = hook(input, state);
  const ops::BlockWeights own_weights = block_weights(weights, prefix);
  ops::BlockCall call = {state, own_weights, options_.block, compute, mask};

  // A tap takes the block off the tuned kernels, so there is one only if nothing else will do.
  const bool drops_out = hook.inputs().training && options_.dropout > 0;
  const std::optional<AttentionEdit> edit =
      drops_out
          ? std::nullopt
          : hook.as_attention_edit(inside_block(prefix, input, output), options_.block.heads, state.scalar_type());
  if (edit) {
    call.edit = *edit;
  } else {
    call.tap = [&](std::string_view point, const at::Tensor& activation) {
      const std::string name = prefix + std::string(point);
      const bool is_dropped = point == "attn.hook_pattern" || point == "hook_attn_out" || point == "hook_mlp_out";
      return is_dropped ? dropped_out(hook(name, activation), hook.inputs(), name) : hook(name, activation);
    };
    call.taps_norms = hooks_below(hook, prefix + "ln");
    call.taps_heads =
        std::ranges::any_of(head_detail_points, [&](const char* point) { return hooks_below(hook, prefix + point); });
    if (call.taps_heads && hooks_below(hook, prefix + "ln1") && options_.block.norm_place == NormPlace::pre) {
      throw InputError("the hook points of ", prefix,
                       "ln1 cannot be used together with a head's inputs or result, for ",
                       "which each head has a norm of its own; hook them in separate calls");
    }
  }
  return hook(output, block(call, prefix, weights));
}

at::Tensor TransformerArchitecture::forward_from(int64_t layer, at::Tensor state, const Weights& weights,
                                                 const at::Tensor& attention_mask, const ActiveHooks& hook,
                                                 const Compute& compute) const {
  const BlockForm& form = options_.block;
  at::Tensor mask = attention_mask;
  if (mask.defined()) mask = visible_keys(mask, {form.causal, form.attention_window}, state.size(1), compute.device);
  for (; layer < options_.layers; ++layer) {
    state = through_block(state, block_prefix(layer), weights, mask, hook, compute);
  }

  ops::Affine readout = affine(weights, "readout");
  if (options_.tied_readout) readout.weight = token_embeddings(weights);
  return ops::read_out(before_readout(state, weights, options_, hook, compute.precision), readout, compute);
}

std::vector<std::string> TransformerArchitecture::hook_points() const { return abrupt::hook_points(options_); }

std::vector<std::string> TransformerArchitecture::detailed_hook_points() const {
  return abrupt::detailed_hook_points(options_);
}

std::vector<std::string> TransformerArchitecture::entry_points() const {
  return in_each_block(options_, "hook_resid_pre");
}

std::vector<std::string> TransformerArchitecture::state_points() const {
  std::vector<std::string> points = entry_points();
  points.push_back(block_prefix(options_.layers - 1) + output_hook(options_.block));
  return points;
}

std::vector<std::string> TransformerArchitecture::patch_points() const {
  return in_each_block(options_, "attn.hook_z");
}

}  // namespace abrupt
