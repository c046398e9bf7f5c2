#include "hugging_face/config.hpp"

#include <map>

#include "core/names.hpp"
#include "hugging_face/keys.hpp"
#include "hugging_face/tensor_folder.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"

namespace abrupt {
namespace hugging_face {
namespace {

void read_bert(Fields& fields, HuggingFaceConfig& config) {
  require(fields, "position_embedding_type", "absolute", "the model's learned positions are absolute");
  config.vocabulary = size_of(fields, "vocab_size", 30522);
  read_sizes(fields, {768, 12, 12, 512}, config.model);
  config.model.update({{"mlp_width", size_of(fields, "intermediate_size", 3072)},
                       {"activation", activation_of(fields, "hidden_act", "gelu")},
                       {"norm_epsilon", value_of(fields, "layer_norm_eps", 1e-12, above(0))},
                       {"causal", value_of(fields, "is_decoder", false)},
                       {"tied_readout", value_of(fields, "tie_word_embeddings", true)},
                       {"readout_transform", true},
                       {"token_type", true}});
  read_padding(fields, 0, config);
  read_dropouts(fields, {"hidden_dropout_prob", "attention_probs_dropout_prob"}, 0.1, config);
}

void read_gpt2(Fields& fields, HuggingFaceConfig& config) {
  const char* scaling = "the model divides its scores by the root of the head width, and by nothing else";
  require(fields, "scale_attn_weights", true, scaling);
  require(fields, "scale_attn_by_inverse_layer_idx", false, scaling);
  config.vocabulary = size_of(fields, "vocab_size", 50257);
  const Sizes own = {size_of(fields, "n_embd", 768), size_of(fields, "n_layer", 12), size_of(fields, "n_head", 12),
                     size_of(fields, "n_positions", 1024)};
  const Sizes sizes = read_sizes(fields, own, config.model);
  config.model.update({{"mlp_width", optional_size_of(fields, "n_inner").value_or(4 * sizes.width)},
                       {"activation", activation_of(fields, "activation_function", "gelu_new")},
                       {"norm_epsilon", value_of(fields, "layer_norm_epsilon", 1e-5, above(0))},
                       {"causal", true},
                       {"tied_readout", value_of(fields, "tie_word_embeddings", true)},
                       {"readout_bias", false}});
  read_dropouts(fields, {"embd_pdrop", "attn_pdrop", "resid_pdrop"}, 0.1, config);
}

void read_head(Fields& fields, HuggingFaceConfig& config) {
  std::vector<std::string> classes;
  if (!fields.peek("architectures").is_null()) fields.read("architectures", classes);
  if (classes.empty() || !classes.front().ends_with("ForTokenClassification")) return;
  const Json& labels = fields.peek("id2label");
  config.labels = labels.is_object() ? static_cast<int64_t>(labels.size()) : size_of(fields, "num_labels", 2);
}

HuggingFaceConfig read_config(Fields fields) {
  static const std::map<std::string, decltype(&read_bert)> by_type = {
      {"bert", read_bert},       {"gpt2", read_gpt2},   {"gpt_neox", read_gpt_neox}, {"llama", read_llama},
      {"mistral", read_mistral}, {"olmo2", read_olmo2}, {"qwen2", read_qwen2},       {"qwen3", read_qwen3}};
  if (fields.peek("model_type").is_null()) throw InputError("model_type is missing");
  const auto type = value_of<std::string>(fields, "model_type", "");
  if (!by_type.contains(type))
    fields.refuse("model_type", "but only these can be imported: " + listing(keys_of(by_type)));
  require(fields, "quantization_config", nullptr, "weights must be in fp32, fp16 or bf16");
  require(fields, "transformers_weights", TensorFolder::single_file,
          "only model.safetensors or its shards are read; rename the file and remove the key");
  require(fields, "auto_map", Json::object(), "a model's own code cannot run here");
  require(fields, "pruned_heads", Json::object(), "every block of the model has the same heads");
  for (const char* key : {"add_cross_attention", "is_encoder_decoder"}) {
    require(fields, key, false, "the model has no cross-attention");
  }

  HuggingFaceConfig config;
  config.model["type"] = type;
  by_type.at(type)(fields, config);
  require(fields, "is_causal", config.model.at("causal"), "the model has the attention mask of its class");
  config.model["init_std"] = value_of(fields, "initializer_range", 0.02, at_least(0));
  read_head(fields, config);
  return config;
}

}  // namespace
}  // namespace hugging_face

HuggingFaceConfig read_hugging_face_config(const std::filesystem::path& file) {
  const Json json = read_json(file);
  return naming(file, [&] { return hugging_face::read_config(Fields(json)); });
}

std::optional<int64_t> find_mask_token(const std::filesystem::path& folder) {
  constexpr size_t largest_tokenizer = 256 << 20;
  if (const auto file = folder / "tokenizer.json"; exists(file)) {
    try {
      // Not `read_json`, whose ordered objects are too slow for a vocabulary.
      const auto tokenizer = nlohmann::json::parse(read_file(file, largest_tokenizer));
      for (const auto& token : tokenizer.at("added_tokens")) {
        if (token.at("content") == "[MASK]") return token.at("id").get<int64_t>();
      }
    } catch (const nlohmann::json::exception& error) {
      throw InputError(file, " is not a whole tokenizer: ", error.what());
    }
  }
  std::ifstream words(folder / "vocab.txt");
  int64_t number = 0;
  for (std::string word; std::getline(words, word); ++number) {
    if (word == "[MASK]" || word == "[MASK]\r") return number;
  }
  return std::nullopt;
}

}  // namespace abrupt
