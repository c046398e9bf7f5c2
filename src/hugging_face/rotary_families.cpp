#include "hugging_face/families.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {
namespace {

/// What the configs of all classes with rotary positions say alike. The keys are those that every release reads.
Json rotary_config(const std::string& family, const ModelOptions& options, bool language_head) {
  const auto& [factor, low_turns, high_turns, original_positions] = options.block.rotary_scaling;
  const Json scaling = {{"rope_type", "llama3"},
                        {"factor", factor},
                        {"low_freq_factor", low_turns},
                        {"high_freq_factor", high_turns},
                        {"original_max_position_embeddings", original_positions}};
  Json config = {{"architectures", {family + (language_head ? "ForCausalLM" : "ForTokenClassification")}},
                 {"hidden_size", options.width},
                 {"num_hidden_layers", options.layers},
                 {"num_attention_heads", options.block.heads},
                 {"intermediate_size", options.mlp_width.value_or(0)},
                 {"max_position_embeddings", options.positions.value_or(0)},
                 {"hidden_act", activation_name(options.block)},
                 {"attention_dropout", 0.0}};
  if (factor != 1) config["rope_scaling"] = scaling;
  return config;
}

/// For a class that has biases on all of attention's maps or on none.
void follow_attention_biases(Scheme& scheme, const ModelOptions& options) {
  const bool any = attention_biases_of(options) != AttentionBiases::none;
  scheme.config["attention_bias"] = any;
  scheme.attention_biases = any ? AttentionBiases::all : AttentionBiases::none;
}

Scheme gpt_neox_class(const ModelOptions& options, const Dimensions& dimensions) {
  const BlockForm& form = options.block;
  const bool language_head = gives_tokens_without_bias(options, dimensions);
  Scheme scheme = {.title = "GPT-NeoX",
                   .needs = plain_but({{"norm", "layer_norm"},
                                       {"norm_place", "pre"},
                                       {"causal", true},
                                       {"gated_mlp", false},
                                       {"position_encoding", "rotary"},
                                       {"key_heads", form.heads},
                                       {"parallel_branches", form.parallel_branches},
                                       {"readout_transform", false},
                                       {"token_type", false}}),
                   .config = rotary_config("GPTNeoX", options, language_head),
                   .base = "gpt_neox.",
                   .blocks = "gpt_neox.layers.",
                   .modules = {{"embed", "gpt_neox.embed_in"},
                               {"attn.query", "attention.query_key_value"},
                               {"attn.key", "attention.query_key_value"},
                               {"attn.value", "attention.query_key_value"},
                               {"attn.output", "attention.dense"},
                               {"attn_norm", "input_layernorm"},
                               {"mlp.input", "mlp.dense_h_to_4h"},
                               {"mlp.output", "mlp.dense_4h_to_h"},
                               {"mlp_norm", "post_attention_layernorm"},
                               {"final_norm", "gpt_neox.final_layer_norm"},
                               {"readout", language_head ? "embed_out" : "classifier"}},
                   .language_head = language_head,
                   .readout_bias = !language_head,
                   .joined_by_head = true};
  scheme.config.update({{"layer_norm_eps", form.norm_epsilon},
                        {"rotary_emb_base", form.rotary_base},
                        {"rotary_pct", form.rotary_fraction},
                        {"use_parallel_residual", form.parallel_branches},
                        {"hidden_dropout", 0.0}});
  follow_attention_biases(scheme, options);
  return scheme;
}

/// What LLaMA's relatives have in common, with no biases in the blocks. `family` begins the names of their classes.
Scheme like_llama(const char* family, const ModelOptions& options, const Dimensions& dimensions) {
  const BlockForm& form = options.block;
  const bool language_head = gives_tokens_without_bias(options, dimensions);
  Scheme scheme = {.title = family,
                   .needs = plain_but({{"norm", "rms_norm"},
                                       {"norm_place", "pre"},
                                       {"causal", true},
                                       {"gated_mlp", true},
                                       {"position_encoding", "rotary"},
                                       {"rotary_fraction", 1},
                                       {"biases", false},
                                       {"readout_transform", false},
                                       {"token_type", false}}),
                   .config = rotary_config(family, options, language_head),
                   .base = "model.",
                   .blocks = "model.layers.",
                   .modules = {{"embed", "model.embed_tokens"},
                               {"attn.query", "self_attn.q_proj"},
                               {"attn.key", "self_attn.k_proj"},
                               {"attn.value", "self_attn.v_proj"},
                               {"attn.query_norm", "self_attn.q_norm"},
                               {"attn.key_norm", "self_attn.k_norm"},
                               {"attn.output", "self_attn.o_proj"},
                               {"attn_norm", "input_layernorm"},
                               {"mlp.gate", "mlp.gate_proj"},
                               {"mlp.input", "mlp.up_proj"},
                               {"mlp.output", "mlp.down_proj"},
                               {"mlp_norm", "post_attention_layernorm"},
                               {"final_norm", "model.norm"},
                               {"readout", language_head ? "lm_head" : "score"}},
                   .language_head = language_head,
                   .readout_bias = !language_head,
                   .attention_biases = AttentionBiases::none,
                   .mlp_biases = false};
  scheme.needs.erase("head_width");
  scheme.config.update({{"num_key_value_heads", form.key_heads.value_or(form.heads)},
                        {"head_dim", head_width_of(options)},
                        {"rms_norm_eps", form.norm_epsilon},
                        {"rope_theta", form.rotary_base}});
  return scheme;
}

/// For a class that has a window: in all of its blocks.
void follow_window(Scheme& scheme, const BlockForm& form) {
  scheme.needs.erase("attention_window");
  scheme.config["sliding_window"] = form.attention_window ? Json(*form.attention_window) : Json();
}

Scheme llama_class(const ModelOptions& options, const Dimensions& dimensions) {
  Scheme scheme = like_llama("Llama", options, dimensions);
  scheme.title = "LLaMA";
  scheme.needs.erase("biases");
  if (options.width % options.block.heads != 0) scheme.needs["head_width"] = nullptr;  // its config insists on that
  scheme.config["mlp_bias"] = scheme.mlp_biases = options.biases;
  follow_attention_biases(scheme, options);
  return scheme;
}

Scheme mistral_class(const ModelOptions& options, const Dimensions& dimensions) {
  Scheme scheme = like_llama("Mistral", options, dimensions);
  if (attention_biases_of(options) != AttentionBiases::none) scheme.needs["attention_biases"] = "none";
  follow_window(scheme, options.block);
  return scheme;
}

Scheme like_qwen(const char* family, const ModelOptions& options, const Dimensions& dimensions) {
  Scheme scheme = like_llama(family, options, dimensions);
  follow_window(scheme, options.block);
  scheme.config.update({{"use_sliding_window", options.block.attention_window.has_value()}, {"max_window_layers", 0}});
  return scheme;
}

Scheme qwen2_class(const ModelOptions& options, const Dimensions& dimensions) {
  Scheme scheme = like_qwen("Qwen2", options, dimensions);
  if (attention_biases_of(options) == AttentionBiases::all) scheme.needs["attention_biases"] = "query_key_value";
  scheme.attention_biases = AttentionBiases::query_key_value;
  return scheme;
}

Scheme qwen3_class(const ModelOptions& options, const Dimensions& dimensions) {
  Scheme scheme = like_qwen("Qwen3", options, dimensions);
  scheme.needs["query_key_norm"] = "each_head";
  follow_attention_biases(scheme, options);
  return scheme;
}

Scheme olmo2_class(const ModelOptions& options, const Dimensions& dimensions) {
  Scheme scheme = like_llama("Olmo2", options, dimensions);
  scheme.title = "OLMo 2";
  scheme.needs.update({{"norm_place", "branch_output"}, {"query_key_norm", "all_heads"}});
  scheme.modules["attn_norm"] = "post_attention_layernorm";
  scheme.modules["mlp_norm"] = "post_feedforward_layernorm";
  follow_attention_biases(scheme, options);
  return scheme;
}

}  // namespace

Scheme rotary_scheme_of(const ModelOptions& options, const Dimensions& dimensions) {
  static const std::map<std::string, decltype(&llama_class)> by_type = {
      {"gpt_neox", gpt_neox_class}, {"llama", llama_class}, {"mistral", mistral_class},
      {"olmo2", olmo2_class},       {"qwen2", qwen2_class}, {"qwen3", qwen3_class}};
  return by_type.at(options.type)(options, dimensions);
}

}  // namespace abrupt
