#include "model/transformer/presets.hpp"

#include <map>

#include "core/names.hpp"
#include "core/suggestion.hpp"

namespace abrupt {
namespace {

/// The `applied_preset` of a `bert` that was given its masked-language head.
constexpr const char* masked_bert = "bert for masked language";

ModelOptions gpt2() {
  ModelOptions options;
  options.block = {
      .norm_place = NormPlace::pre, .norm_epsilon = 1e-5, .activation = Activation::gelu_tanh, .causal = true};
  options.tied_readout = true;
  options.readout_bias = false;
  return options;
}

ModelOptions llama() {
  ModelOptions options;
  options.block = {.norm = NormKind::rms_norm,
                   .norm_place = NormPlace::pre,
                   .norm_epsilon = 1e-6,
                   .activation = Activation::silu,
                   .causal = true,
                   .gated_mlp = true,
                   .position_encoding = PositionEncoding::rotary};
  options.biases = false;
  return options;
}

ModelOptions gpt_neox() {
  ModelOptions options;
  options.block = {.norm_place = NormPlace::pre,
                   .norm_epsilon = 1e-5,
                   .causal = true,
                   .position_encoding = PositionEncoding::rotary,
                   .rotary_fraction = 0.25,
                   .parallel_branches = true};
  options.readout_bias = false;
  return options;
}

ModelOptions qwen2() {
  ModelOptions options = llama();
  options.attention_biases = AttentionBiases::query_key_value;
  return options;
}

ModelOptions qwen3() {
  ModelOptions options = llama();
  options.block.query_key_norm = QueryKeyNorm::each_head;
  return options;
}

ModelOptions olmo2() {
  ModelOptions options = llama();
  options.block.norm_place = NormPlace::branch_output;
  options.block.norm_epsilon = 1e-5;
  options.block.query_key_norm = QueryKeyNorm::all_heads;
  return options;
}

const std::map<std::string, ModelOptions>& presets() {
  static const std::map<std::string, ModelOptions> all = {
      {"bert", ModelOptions()}, {"gpt2", gpt2()},   {"gpt_neox", gpt_neox()}, {"llama", llama()},
      {"mistral", llama()},     {"olmo2", olmo2()}, {"qwen2", qwen2()},       {"qwen3", qwen3()}};
  return all;
}

/// Outputs that are not tokens get a plain linear map, as from Hugging Face's `…ForTokenClassification`.
ModelOptions preset_for(const std::string& type, bool masked_language, const Dimensions& dimensions) {
  ModelOptions options = preset(type, masked_language);
  if (dimensions.outputs != dimensions.vocabulary) {
    options.tied_readout = false;
    options.readout_bias = true;
  }
  return options;
}

}  // namespace

std::vector<std::string> preset_names() { return keys_of(presets()); }

ModelOptions preset(const std::string& type, bool masked_language) {
  if (!presets().contains(type)) {
    throw InputError("model.type is \"", type, "\", but must be one of ", listing(preset_names()),
                     did_you_mean(type, preset_names()));
  }
  ModelOptions options = presets().at(type);
  options.type = options.applied_preset = type;
  if (masked_language && type == "bert") {
    options.readout_transform = options.tied_readout = true;
    options.applied_preset = masked_bert;
  }
  return options;
}

ModelOptions with_preset(ModelOptions options, const std::string& type, const Dimensions& dimensions) {
  const bool had_head = options.applied_preset == masked_bert;
  const ModelOptions from = preset_for(had_head ? "bert" : options.applied_preset, had_head, dimensions);
  const ModelOptions to = preset_for(type, dimensions.masked_language, dimensions);
  const auto follow = [](auto& member, auto old_choice, auto new_choice) {
    if (member == old_choice) member = new_choice;
  };
  follow(options.block.norm, from.block.norm, to.block.norm);
  follow(options.block.norm_place, from.block.norm_place, to.block.norm_place);
  follow(options.block.norm_epsilon, from.block.norm_epsilon, to.block.norm_epsilon);
  follow(options.block.activation, from.block.activation, to.block.activation);
  follow(options.block.causal, from.block.causal, to.block.causal);
  follow(options.block.gated_mlp, from.block.gated_mlp, to.block.gated_mlp);
  follow(options.block.position_encoding, from.block.position_encoding, to.block.position_encoding);
  follow(options.block.rotary_fraction, from.block.rotary_fraction, to.block.rotary_fraction);
  follow(options.block.query_key_norm, from.block.query_key_norm, to.block.query_key_norm);
  follow(options.block.parallel_branches, from.block.parallel_branches, to.block.parallel_branches);
  follow(options.attention_biases, from.attention_biases, to.attention_biases);
  follow(options.readout_transform, from.readout_transform, to.readout_transform);
  follow(options.biases, from.biases, to.biases);
  follow(options.readout_bias, from.readout_bias, to.readout_bias);
  follow(options.tied_readout, from.tied_readout, to.tied_readout);
  options.type = to.type;
  options.applied_preset = to.applied_preset;
  return options;
}

}  // namespace abrupt
