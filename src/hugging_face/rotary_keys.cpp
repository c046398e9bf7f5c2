#include <algorithm>

#include "abrupt/core/error.hpp"
#include "hugging_face/keys.hpp"

// The config.json of each family that has rotary positions.

namespace abrupt::hugging_face {
namespace {

constexpr Range bases_allowed = between(1, 1e30);
constexpr Range fractions_allowed = {.low = 0, .high = 1, .excludes_low = true};

/// The object with the settings of rotary positions. Under its older name it hides one under the newer.
Fields rope_of(const Fields& fields) {
  const char* key = fields.peek("rope_scaling").empty() ? "rope_parameters" : "rope_scaling";
  const Json& given = fields.peek(key);
  Fields rope(given.is_null() ? Json::object() : given, key);
  for (const auto& [name, value] : given.items()) {
    if (value.is_object()) rope.refuse(name, "but every block of the model has the same rotary positions");
  }
  require(fields, "rope_interleaved", false, "the model rotates the halves of a head");
  return rope;
}

/// Our `rotary_scaling`.
Json scaling_of(Fields& rope, Fields& fields, int64_t positions) {
  const char* key = rope.peek("rope_type").is_null() ? "type" : "rope_type";
  const auto type = value_of<std::string>(rope, key, "default");
  if (type == "default") return {};
  if (type != "llama3") rope.refuse(key, "but the model has only default, llama3");
  const auto number = [&](const char* name, Range range) {
    if (rope.peek(name).is_null()) throw InputError(rope.path_of(name), " is missing");
    return value_of(rope, name, 0.0, range);
  };
  const double factor = number("factor", at_least(1)), low_turns = number("low_freq_factor", above(0));
  const double high_turns = number("high_freq_factor", above(low_turns));
  const char* original = "original_max_position_embeddings";
  return {{"factor", factor},
          {"low_turns", low_turns},
          {"high_turns", high_turns},
          {"original_positions", size_of(fields, original, size_of(rope, original, positions))}};
}

void read_attention_bias(Fields& fields, bool otherwise, Json& model) {
  const bool has_them = value_of(fields, "attention_bias", otherwise);
  if (model.at("biases") != has_them) model["attention_biases"] = has_them ? "all" : "none";
}

void refuse_window(const Fields& fields) {
  require(fields, "sliding_window", nullptr, "this family attends to all earlier positions");
}

/// One that no sequence can fill is left out, which keeps the tuned kernels.
void set_window(std::optional<int64_t> window, Json& model) {
  if (window && *window < model.at("positions").get<int64_t>()) model["attention_window"] = *window;
}

/// What a family's config class assumes of keys that are absent.
struct Assumed {
  int64_t vocabulary = 32000;
  int64_t positions = 2048;
  int64_t mlp_width = 11008;
  std::optional<int64_t> key_heads{};
  std::optional<int64_t> head_width{};
  double norm_epsilon = 1e-6;
  std::optional<int64_t> padding_token{};
};

void read_like_llama(Fields& fields, const Assumed& assumed, HuggingFaceConfig& config) {
  config.vocabulary = size_of(fields, "vocab_size", assumed.vocabulary);
  const Sizes sizes = read_sizes(fields, {4096, 32, 32, assumed.positions}, config.model);
  const int64_t head_width =
      optional_size_of(fields, "head_dim", assumed.head_width).value_or(sizes.width / sizes.heads);
  if (head_width * sizes.heads != sizes.width) config.model["head_width"] = head_width;
  Fields rope = rope_of(fields);
  for (const Fields* place : {&fields, &rope}) {
    require(*place, "partial_rotary_factor", 1, "this family turns the whole of each head");
  }
  const double base = value_of(fields, "rope_theta", 10000.0, bases_allowed);
  config.model.update(
      {{"key_heads", optional_size_of(fields, "num_key_value_heads", assumed.key_heads).value_or(sizes.heads)},
       {"mlp_width", size_of(fields, "intermediate_size", assumed.mlp_width)},
       {"activation", activation_of(fields, "hidden_act", "silu")},
       {"norm_epsilon", value_of(fields, "rms_norm_eps", assumed.norm_epsilon, above(0))},
       {"rotary_base", value_of(rope, "rope_theta", base, bases_allowed)},
       {"rotary_scaling", scaling_of(rope, fields, sizes.positions)},
       {"causal", true},
       {"biases", false},
       {"tied_readout", value_of(fields, "tie_word_embeddings", false)},
       {"readout_bias", false}});
  read_padding(fields, assumed.padding_token, config);
  read_dropouts(fields, {"attention_dropout"}, 0, config);
}

/// Qwen can give its window to some blocks only.
void read_qwen_window(Fields& fields, Json& model) {
  if (!value_of(fields, "use_sliding_window", false)) return;
  const std::optional<int64_t> window = optional_size_of(fields, "sliding_window", 4096);
  const auto layers = model.at("layers").get<int64_t>();
  const bool is_listed = !fields.peek("layer_types").is_null();
  const char* key = is_listed ? "layer_types" : "max_window_layers";
  const int64_t without =
      is_listed ? std::ranges::count(value_of<std::vector<std::string>>(fields, key, {}), "full_attention")
                : value_of<int64_t>(fields, key, 28, at_least(0));
  if (without >= layers) return;
  set_window(window, model);
  if (without > 0 && model.contains("attention_window")) {
    fields.refuse(key, "but the model has its sliding_window in all blocks or in none");
  }
}

void read_like_qwen(Fields& fields, std::optional<int64_t> head_width, HuggingFaceConfig& config) {
  read_like_llama(
      fields, {.vocabulary = 151936, .positions = 32768, .mlp_width = 22016, .key_heads = 32, .head_width = head_width},
      config);
  for (const Json& type : fields.peek("layer_types")) {
    if (type == "full_attention" || (type == "sliding_attention" && fields.peek("use_sliding_window") == true))
      continue;
    fields.refuse("layer_types",
                  "but the model has only full_attention, and sliding_attention with use_sliding_window");
  }
  read_qwen_window(fields, config.model);
}

}  // namespace

void read_gpt_neox(Fields& fields, HuggingFaceConfig& config) {
  config.vocabulary = size_of(fields, "vocab_size", 50432);
  const Sizes sizes = read_sizes(fields, {6144, 44, 64, 2048}, config.model);
  require(fields, "head_dim", sizes.width / sizes.heads, "this family's heads have hidden_size / num_attention_heads");
  refuse_window(fields);
  Fields rope = rope_of(fields);
  const auto setting = [&](const char* name, const char* own_name, double otherwise, Range range) {
    const double value = value_of(rope, name, value_of(fields, own_name, otherwise, range), range);
    // Releases of Hugging Face differ in which of the two they go by.
    require(fields, name, value, detail::concat(own_name, " is ", value));
    return value;
  };
  const double base = setting("rope_theta", "rotary_emb_base", 10000, bases_allowed);
  const double fraction = setting("partial_rotary_factor", "rotary_pct", 0.25, fractions_allowed);
  config.model.update({{"mlp_width", size_of(fields, "intermediate_size", 24576)},
                       {"activation", activation_of(fields, "hidden_act", "gelu")},
                       {"norm_epsilon", value_of(fields, "layer_norm_eps", 1e-5, above(0))},
                       {"rotary_base", base},
                       {"rotary_fraction", fraction},
                       {"rotary_scaling", scaling_of(rope, fields, sizes.positions)},
                       {"parallel_branches", value_of(fields, "use_parallel_residual", true)},
                       {"causal", true},
                       {"biases", true},
                       {"tied_readout", value_of(fields, "tie_word_embeddings", false)},
                       {"readout_bias", false}});
  read_attention_bias(fields, true, config.model);
  read_dropouts(fields, {"attention_dropout", "hidden_dropout"}, 0, config);
}

void read_llama(Fields& fields, HuggingFaceConfig& config) {
  read_like_llama(fields, {}, config);
  refuse_window(fields);
  config.model["biases"] = value_of(fields, "mlp_bias", false);
  read_attention_bias(fields, false, config.model);
}

void read_mistral(Fields& fields, HuggingFaceConfig& config) {
  read_like_llama(fields, {.positions = 131072, .mlp_width = 14336, .key_heads = 8}, config);
  require(fields, "layer_types", nullptr, "the model has its sliding_window in all blocks or in none");
  set_window(optional_size_of(fields, "sliding_window", 4096), config.model);
}

void read_olmo2(Fields& fields, HuggingFaceConfig& config) {
  read_like_llama(fields, {.vocabulary = 50304, .norm_epsilon = 1e-5, .padding_token = 1}, config);
  refuse_window(fields);
  read_attention_bias(fields, false, config.model);
}

void read_qwen2(Fields& fields, HuggingFaceConfig& config) { read_like_qwen(fields, std::nullopt, config); }

void read_qwen3(Fields& fields, HuggingFaceConfig& config) {
  read_like_qwen(fields, 128, config);
  read_attention_bias(fields, false, config.model);
}

}  // namespace abrupt::hugging_face
