#include "model/architectures.hpp"

#include <array>
#include <map>

#include "abrupt/core/error.hpp"
#include "model/options_json.hpp"

namespace abrupt {
namespace {

/// What tells one of Hugging Face's classes from another.
struct Scheme {
  const char* title;
  Json needs;  // of our `model`
  Json config;
  std::string base;
  std::string blocks;  // what stands before a block's number
  /// Its name for each of our modules. Those that share a name are joined along their outputs, in our order.
  std::map<std::string, std::string> modules;
  bool language_head = false;  // whose readout may be tied
  bool readout_bias = true;
  bool block_biases = true;
  bool transposed = false;  // the blocks' matrices
};

const char* activation_name(const BlockForm& form) {
  return std::array{"gelu", "gelu_pytorch_tanh", "relu", "silu"}.at(static_cast<size_t>(form.activation));
}

bool gives_tokens_without_bias(const ModelOptions& options, const Dimensions& dimensions) {
  return dimensions.outputs == dimensions.vocabulary && !(options.biases && options.readout_bias);
}

Scheme bert(const ModelOptions& options, const Dimensions& dimensions) {
  const BlockForm& form = options.block;
  const bool language_head = options.readout_transform && dimensions.outputs == dimensions.vocabulary;
  const char* language_class = form.causal ? "BertLMHeadModel" : "BertForMaskedLM";
  return {.title = "BERT",
          .needs = {{"norm", "layer_norm"},
                    {"norm_place", "post"},
                    {"gated_mlp", false},
                    {"position_encoding", "learned"},
                    {"key_heads", form.heads},
                    {"readout_transform", language_head}},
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

Scheme gpt2(const ModelOptions& options, const Dimensions& dimensions) {
  const BlockForm& form = options.block;
  const bool language_head = gives_tokens_without_bias(options, dimensions);
  return {.title = "GPT-2",
          .needs = {{"norm", "layer_norm"},
                    {"norm_place", "pre"},
                    {"causal", true},
                    {"gated_mlp", false},
                    {"position_encoding", "learned"},
                    {"key_heads", form.heads},
                    {"readout_transform", false},
                    {"token_type", false}},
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

Scheme llama(const ModelOptions& options, const Dimensions& dimensions) {
  const BlockForm& form = options.block;
  const bool language_head = gives_tokens_without_bias(options, dimensions);
  return {.title = "LLaMA",
          .needs = {{"norm", "rms_norm"},
                    {"norm_place", "pre"},
                    {"causal", true},
                    {"gated_mlp", true},
                    {"position_encoding", "rotary"},
                    {"readout_transform", false},
                    {"token_type", false}},
          .config = {{"architectures", {language_head ? "LlamaForCausalLM" : "LlamaForTokenClassification"}},
                     {"hidden_size", options.width},
                     {"num_hidden_layers", options.layers},
                     {"num_attention_heads", form.heads},
                     {"num_key_value_heads", form.key_heads.value_or(form.heads)},
                     {"intermediate_size", options.mlp_width.value_or(0)},
                     {"max_position_embeddings", options.positions.value_or(0)},
                     {"hidden_act", activation_name(form)},
                     {"rms_norm_eps", form.norm_epsilon},
                     {"rope_theta", form.rotary_base},
                     {"attention_bias", options.biases},
                     {"mlp_bias", options.biases},
                     {"attention_dropout", 0.0}},
          .base = "model.",
          .blocks = "model.layers.",
          .modules = {{"embed", "model.embed_tokens"},
                      {"attn.query", "self_attn.q_proj"},
                      {"attn.key", "self_attn.k_proj"},
                      {"attn.value", "self_attn.v_proj"},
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
          .block_biases = options.biases};
}

void require_needs(const Scheme& scheme, ModelOptions options, const Dimensions& dimensions) {
  options.block.key_heads = options.block.key_heads.value_or(options.block.heads);
  Fields fields(Json::object(), "model");
  read_model(fields, options, dimensions);
  const Json model = fields.finish();
  for (const auto& [key, needed] : scheme.needs.items()) {
    if (model.at(key) == needed) continue;
    throw InputError("model.", key, " is ", model.at(key), ", but Hugging Face's ", scheme.title, " needs ", needed);
  }
}

/// The options of the same model as the class stores it: with all of the class's biases, and a table of tokens.
ModelOptions as_stored(ModelOptions options, const Scheme& scheme) {
  options.biases = true;
  options.readout_bias = scheme.readout_bias;
  options.tied_readout = options.tied_readout && scheme.language_head;
  options.token_type = scheme.modules.contains("type_embed");
  options.input = Input::tokens;
  return options;
}

std::vector<std::string> names_of(const Parameter& parameter, const Scheme& scheme, bool tied) {
  const size_t start = parameter.layer ? block_prefix(*parameter.layer).size() : 0;
  const size_t dot = parameter.name.rfind('.');
  const std::string name = (parameter.layer ? detail::concat(scheme.blocks, *parameter.layer, ".") : "") +
                           scheme.modules.at(parameter.name.substr(start, dot - start)) + parameter.name.substr(dot);
  if (tied && parameter.name == "embed.weight") return {name, scheme.modules.at("readout") + ".weight"};
  if (name != "cls.predictions.decoder.bias") return {name};
  const std::string twin = "cls.predictions.bias";  // BERT's head holds its bias twice
  return {tied ? twin : name, tied ? name : twin};
}

std::vector<StoredTensor> tensors_of(const ModelOptions& stored, const Dimensions& dimensions, const Scheme& scheme) {
  std::map<std::string, StoredTensor> by_name;
  for (const PlannedParameter& planned : plan_parameters(stored, dimensions)) {
    const Parameter& parameter = planned.parameter;
    if (!scheme.block_biases && parameter.layer && parameter.name.ends_with(".bias")) continue;
    const std::vector<std::string> names = names_of(parameter, scheme, stored.tied_readout);
    StoredTensor& tensor = by_name[names.front()];
    tensor.names = names;
    tensor.parts.push_back(planned);
    tensor.transposed = scheme.transposed && parameter.layer;
  }
  std::vector<StoredTensor> tensors;
  tensors.reserve(by_name.size());
  for (auto& entry : by_name) tensors.push_back(std::move(entry.second));
  return tensors;
}

}  // namespace

std::vector<int64_t> StoredTensor::shape() const {
  std::vector<int64_t> joined = parts.front().shape;
  joined.front() *= std::ssize(parts);
  if (transposed) std::ranges::reverse(joined);
  return joined;
}

HuggingFaceArchitecture architecture_of(const ModelOptions& options, const Dimensions& dimensions) {
  static const std::map<std::string, decltype(&bert)> by_type = {{"bert", bert}, {"gpt2", gpt2}, {"llama", llama}};
  const ModelOptions whole = filled_in(options, dimensions);
  const Scheme scheme = by_type.at(whole.type)(whole, dimensions);
  require_needs(scheme, whole, dimensions);
  const ModelOptions stored = as_stored(whole, scheme);
  const std::optional<int64_t> padding = whole.zero_token ? whole.zero_token : whole.padding_token;

  Json config = scheme.config;
  config.update({{"model_type", whole.type},
                 {"vocab_size", dimensions.vocabulary},
                 {"tie_word_embeddings", stored.tied_readout},
                 {"pad_token_id", padding ? Json(*padding) : Json()},
                 {"bos_token_id", nullptr},
                 {"eos_token_id", nullptr},
                 {"dtype", "float32"}});
  if (!scheme.language_head) config.update({{"num_labels", dimensions.outputs}, {"classifier_dropout", 0.0}});
  return {config, scheme.base, tensors_of(stored, dimensions, scheme)};
}

}  // namespace abrupt
