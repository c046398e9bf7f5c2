#include "hugging_face/families.hpp"

#include <array>

namespace abrupt {
namespace {

Scheme bert_class(const ModelOptions& options, const Dimensions& dimensions) {
  const BlockForm& form = options.block;
  const bool language_head = options.readout_transform && dimensions.outputs == dimensions.vocabulary;
  const char* language_class = form.causal ? "BertLMHeadModel" : "BertForMaskedLM";
  return {.title = "BERT",
          .needs = plain_but({{"norm", "layer_norm"},
                              {"norm_place", "post"},
                              {"gated_mlp", false},
                              {"position_encoding", "learned"},
                              {"key_heads", form.heads},
                              {"readout_transform", language_head}}),
          .config = {{"architectures", {language_head ? language_class : "BertForTokenClassification"}},
                     {"hidden_size", options.width},
                     {"num_hidden_layers", options.layers},
                     {"num_attention_heads", form.heads},
                     {"intermediate_size", options.mlp_width.value_or(0)},
                     {"max_position_embeddings", options.positions.value_or(0)},
                     {"hidden_act", activation_name(form)},
                     {"layer_norm_eps", form.norm_epsilon},
                     {"is_decoder", form.causal},
                     {"type_vocab_size", 1},
                     {"hidden_dropout_prob", 0.0},
                     {"attention_probs_dropout_prob", 0.0}},
          .base = "bert.",
          .blocks = "bert.encoder.layer.",
          .modules = {{"embed", "bert.embeddings.word_embeddings"},
                      {"pos_embed", "bert.embeddings.position_embeddings"},
                      {"type_embed", "bert.embeddings.token_type_embeddings"},
                      {"embed_norm", "bert.embeddings.LayerNorm"},
                      {"attn.query", "attention.self.query"},
                      {"attn.key", "attention.self.key"},
                      {"attn.value", "attention.self.value"},
                      {"attn.output", "attention.output.dense"},
                      {"attn_norm", "attention.output.LayerNorm"},
                      {"mlp.input", "intermediate.dense"},
                      {"mlp.output", "output.dense"},
                      {"mlp_norm", "output.LayerNorm"},
                      {"readout_transform", "cls.predictions.transform.dense"},
                      {"readout_norm", "cls.predictions.transform.LayerNorm"},
                      {"readout", language_head ? "cls.predictions.decoder" : "classifier"}},
          .language_head = language_head};
}

Scheme gpt2_class(const ModelOptions& options, const Dimensions& dimensions) {
  const BlockForm& form = options.block;
  const bool language_head = gives_tokens_without_bias(options, dimensions);
  return {.title = "GPT-2",
          .needs = plain_but({{"norm", "layer_norm"},
                              {"norm_place", "pre"},
                              {"causal", true},
                              {"gated_mlp", false},
                              {"position_encoding", "learned"},
                              {"key_heads", form.heads},
                              {"readout_transform", false},
                              {"token_type", false}}),
          .config = {{"architectures", {language_head ? "GPT2LMHeadModel" : "GPT2ForTokenClassification"}},
                     {"n_embd", options.width},
                     {"n_layer", options.layers},
                     {"n_head", form.heads},
                     {"n_inner", options.mlp_width.value_or(0)},
                     {"n_positions", options.positions.value_or(0)},
                     {"activation_function", activation_name(form)},
                     {"layer_norm_epsilon", form.norm_epsilon},
                     {"embd_pdrop", 0.0},
                     {"attn_pdrop", 0.0},
                     {"resid_pdrop", 0.0}},
          .base = "transformer.",
          .blocks = "transformer.h.",
          .modules = {{"embed", "transformer.wte"},
                      {"pos_embed", "transformer.wpe"},
                      {"attn.query", "attn.c_attn"},
                      {"attn.key", "attn.c_attn"},
                      {"attn.value", "attn.c_attn"},
                      {"attn.output", "attn.c_proj"},
                      {"attn_norm", "ln_1"},
                      {"mlp.input", "mlp.c_fc"},
                      {"mlp.output", "mlp.c_proj"},
                      {"mlp_norm", "ln_2"},
                      {"final_norm", "transformer.ln_f"},
                      {"readout", language_head ? "lm_head" : "classifier"}},
          .language_head = language_head,
          .readout_bias = !language_head,
          .transposed = true};
}

}  // namespace

const char* activation_name(const BlockForm& form) {
  return std::array{"gelu", "gelu_pytorch_tanh", "relu", "silu"}.at(static_cast<size_t>(form.activation));
}

bool gives_tokens_without_bias(const ModelOptions& options, const Dimensions& dimensions) {
  return dimensions.outputs == dimensions.vocabulary && !(options.biases && options.readout_bias);
}

Json plain_but(const Json& own) {
  Json needs = own;
  const Json plain = {
      {"head_width", nullptr}, {"query_key_norm", "none"}, {"parallel_branches", false}, {"attention_window", nullptr}};
  for (const auto& [key, value] : plain.items()) needs[key] = own.value(key, value);
  return needs;
}

Scheme scheme_of(const ModelOptions& options, const Dimensions& dimensions) {
  if (options.type == "bert") return bert_class(options, dimensions);
  return options.type == "gpt2" ? gpt2_class(options, dimensions) : rotary_scheme_of(options, dimensions);
}

}  // namespace abrupt
