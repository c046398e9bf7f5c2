#include "hugging_face/keys.hpp"

#include <map>

#include "core/names.hpp"

namespace abrupt::hugging_face {

constexpr Range sizes_allowed = between(1, 1 << 24);

int64_t size_of(Fields& fields, const std::string& key, int64_t otherwise) {
  return value_of(fields, key, otherwise, sizes_allowed);
}

std::optional<int64_t> optional_size_of(Fields& fields, const std::string& key, std::optional<int64_t> otherwise) {
  return value_of(fields, key, otherwise, sizes_allowed);
}

void require(const Fields& fields, const std::string& key, const Json& only, const std::string& reason) {
  if (!fields.peek(key).is_null() && fields.peek(key) != only) fields.refuse(key, "but " + reason);
}

std::string activation_of(Fields& fields, const std::string& key, std::string name) {
  static const std::map<std::string, std::string> ours = {{"gelu", "gelu"},
                                                          {"gelu_python", "gelu"},
                                                          {"gelu_new", "gelu_tanh"},
                                                          {"gelu_fast", "gelu_tanh"},
                                                          {"gelu_accurate", "gelu_tanh"},
                                                          {"gelu_pytorch_tanh", "gelu_tanh"},
                                                          {"gelu_python_tanh", "gelu_tanh"},
                                                          {"relu", "relu"},
                                                          {"silu", "silu"},
                                                          {"swish", "silu"}};
  fields.read(key, name);
  if (!ours.contains(name)) fields.refuse(key, "but the model has only " + listing(keys_of(ours)));
  return ours.at(name);
}

Sizes read_sizes(Fields& fields, const Sizes& otherwise, Json& model) {
  const Sizes sizes = {size_of(fields, "hidden_size", otherwise.width),
                       size_of(fields, "num_hidden_layers", otherwise.layers),
                       size_of(fields, "num_attention_heads", otherwise.heads),
                       size_of(fields, "max_position_embeddings", otherwise.positions)};
  model.update(
      {{"width", sizes.width}, {"layers", sizes.layers}, {"heads", sizes.heads}, {"positions", sizes.positions}});
  return sizes;
}

void read_padding(Fields& fields, std::optional<int64_t> token, HuggingFaceConfig& config) {
  const auto count = static_cast<double>(config.vocabulary);
  fields.read("pad_token_id", token, between(-count, count - 1));
  if (token) config.model["padding_token"] = (*token + config.vocabulary) % config.vocabulary;
}

void read_dropouts(Fields& fields, const std::vector<std::string>& keys, double otherwise, HuggingFaceConfig& config) {
  for (const std::string& key : keys) {
    const double rate = value_of<std::optional<double>>(fields, key, otherwise).value_or(0);
    if (rate != 0) config.dropouts.push_back(detail::concat(key, " ", rate));
  }
}

}  // namespace abrupt::hugging_face
