#include "hugging_face/architectures.hpp"

#include <map>

#include "abrupt/core/error.hpp"
#include "hugging_face/families.hpp"
#include "model/transformer/options_json.hpp"

namespace abrupt {
namespace {

void require_needs(const Scheme& scheme, ModelOptions options, const Dimensions& dimensions) {
  options.block.key_heads = options.block.key_heads.value_or(options.block.heads);
  if (head_width_of(options) * options.block.heads == options.width) options.block.head_width.reset();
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
  options.attention_biases = scheme.attention_biases;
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
    if (!scheme.mlp_biases && parameter.component == Component::mlp && parameter.name.ends_with(".bias")) continue;
    const std::vector<std::string> names = names_of(parameter, scheme, stored.tied_readout);
    StoredTensor& tensor = by_name[names.front()];
    tensor.names = names;
    tensor.parts.push_back(planned);
    tensor.transposed = scheme.transposed && parameter.layer;
    if (scheme.joined_by_head && tensor.parts.size() > 1) tensor.rounds = stored.block.heads;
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
  if (dimensions.features > 0) throw InputError("the model reads real features, which Hugging Face's classes do not");
  const ModelOptions whole = filled_in(options, dimensions);
  if (whole.mlp_width == 0)
    throw InputError("model.mlp_width is 0, but Hugging Face's classes have an MLP in each block");
  const Scheme scheme = scheme_of(whole, dimensions);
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
