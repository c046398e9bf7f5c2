#include "abrupt/model/hugging_face.hpp"

#include <ATen/ops/zeros.h>

#include "abrupt/core/error.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "io/safetensors.hpp"
#include "model/layout.hpp"

namespace abrupt {
namespace {

/// Hugging Face's name for a parameter.
std::string bert_name(const Parameter& parameter) {
  static const std::map<std::string, std::string> modules = {
      {"embed", "bert.embeddings.word_embeddings"},
      {"pos_embed", "bert.embeddings.position_embeddings"},
      {"embed_norm", "bert.embeddings.LayerNorm"},
      {"attn.query", "attention.self.query"},
      {"attn.key", "attention.self.key"},
      {"attn.value", "attention.self.value"},
      {"attn.output", "attention.output.dense"},
      {"attn_norm", "attention.output.LayerNorm"},
      {"mlp.input", "intermediate.dense"},
      {"mlp.output", "output.dense"},
      {"mlp_norm", "output.LayerNorm"},
      {"readout", "classifier"},
  };
  const size_t start = parameter.layer ? block_prefix(*parameter.layer).size() : 0;
  const size_t dot = parameter.name.rfind('.');
  return (parameter.layer ? detail::concat("bert.encoder.layer.", *parameter.layer, ".") : "") +
         modules.at(parameter.name.substr(start, dot - start)) + parameter.name.substr(dot);
}

NamedTensors bert_tensors(const Transformer& model) {
  const ModelOptions& options = model.options();
  // What BERT always has and this model may lack is zero: Hugging Face would fill it at random.
  NamedTensors tensors = {{"bert.embeddings.token_type_embeddings.weight", at::zeros({1, options.width})}};
  ModelOptions whole = options;
  whole.biases = true;
  for (const auto& [parameter, shape] : plan_parameters(whole, model.dimensions())) {
    if (parameter.role == Role::vector) tensors[bert_name(parameter)] = at::zeros(shape);
  }
  for (const Parameter& parameter : model.parameters()) tensors[bert_name(parameter)] = parameter.value;
  if (options.tied_readout) tensors["classifier.weight"] = model.parameter("embed.weight").value;
  return tensors;
}

Json bert_config(const Transformer& model) {
  const ModelOptions& options = model.options();
  const std::array activations = {"gelu", "gelu_pytorch_tanh", "relu"};
  return {
      {"architectures", {"BertForTokenClassification"}},
      {"model_type", "bert"},
      {"vocab_size", model.dimensions().vocabulary},
      {"num_labels", model.dimensions().outputs},
      {"hidden_size", options.width},
      {"num_hidden_layers", options.layers},
      {"num_attention_heads", options.block.heads},
      {"intermediate_size", options.mlp_width.value_or(0)},
      {"max_position_embeddings", options.positions.value_or(0)},
      {"hidden_act", activations.at(static_cast<size_t>(options.block.activation))},
      {"layer_norm_eps", options.block.norm_epsilon},
      {"is_decoder", options.block.causal},
      {"pad_token_id", options.zero_token ? Json(*options.zero_token) : Json()},
      {"type_vocab_size", 1},
      {"hidden_dropout_prob", 0.0},
      {"attention_probs_dropout_prob", 0.0},
      {"dtype", "float32"},
  };
}

}  // namespace

void export_hugging_face(const Transformer& model, const std::filesystem::path& folder) {
  const BlockForm& form = model.options().block;
  if (form.norm != NormKind::layer_norm || form.norm_place != NormPlace::post) {
    throw InputError(R"(Hugging Face's BERT needs model.norm "layer_norm" and model.norm_place "post")");
  }
  if (exists(folder) && !(is_directory(folder) && is_empty(folder))) {
    throw InputError(folder, " is there already; an export needs a new or empty folder");
  }
  Staged staged(folder);
  write_json(staged.path() / "config.json", bert_config(model));
  write_safetensors(staged.path() / "model.safetensors", bert_tensors(model));
  staged.commit();
}

}  // namespace abrupt
