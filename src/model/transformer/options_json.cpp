#include "model/transformer/options_json.hpp"

#include <array>

#include "abrupt/core/error.hpp"
#include "model/scaling.hpp"
#include "model/transformer/layout.hpp"
#include "model/transformer/presets.hpp"
#include "ops/block.hpp"

namespace abrupt {
namespace {

constexpr double widest = 1 << 24;

/// `init_std` is one number, or an object with one a component.
void read_deviations(Fields& fields, InitialDeviations& deviations) {
  const std::array members = {&deviations.attention, &deviations.mlp, &deviations.token_embedding,
                              &deviations.position_embedding, &deviations.readout};
  const auto are_alike = [&] {
    return std::ranges::all_of(members, [&](const double* member) { return *member == deviations.mlp; });
  };
  if (are_alike() && !fields.peek("init_std").is_object()) {
    double all = deviations.mlp;
    fields.read("init_std", all, at_least(0));
    for (double* member : members) *member = all;
    return;
  }
  fields.nest("init_std", [&](Fields& by_component) {
    for (size_t i = 0; i < members.size(); ++i) by_component.read(component_names()[i], *members[i], at_least(0));
  });
  if (are_alike()) fields.settle("init_std", deviations.mlp);
}

/// The keys that a preset chooses.
void read_form(Fields& fields, ModelOptions& options) {
  fields.choose("norm", options.block.norm, {"layer_norm", "rms_norm"});
  fields.choose("norm_place", options.block.norm_place, {"post", "pre", "branch_output"});
  fields.read("norm_epsilon", options.block.norm_epsilon, above(0));
  fields.choose("activation", options.block.activation, {"gelu", "gelu_tanh", "relu", "silu"});
  fields.read("gated_mlp", options.block.gated_mlp);
  fields.choose("position_encoding", options.block.position_encoding, {"learned", "rotary"});
  fields.read("rotary_fraction", options.block.rotary_fraction, {.low = 0, .high = 1, .excludes_low = true});
  fields.choose("query_key_norm", options.block.query_key_norm, {"none", "each_head", "all_heads"});
  fields.read("parallel_branches", options.block.parallel_branches);
  fields.read("causal", options.block.causal);
  fields.read("biases", options.biases);
  fields.choose("attention_biases", options.attention_biases, {"same", "none", "query_key_value", "all"});
  fields.read("readout_bias", options.readout_bias);
  fields.read("tied_readout", options.tied_readout);
  fields.read("readout_transform", options.readout_transform);
}

void read_heads(Fields& fields, ModelOptions& options) {
  BlockForm& form = options.block;
  fields.read("heads", form.heads, between(1, widest));
  fields.read("head_width", form.head_width, between(1, 1 << 14));
  if (!form.head_width && options.width % form.heads != 0) {
    fields.refuse("heads", detail::concat("which does not divide ", fields.path_of("width"), " (", options.width, ")"));
  }
  fields.read("key_heads", form.key_heads, at_least(1));
  if (form.key_heads && form.heads % *form.key_heads != 0) {
    fields.refuse("key_heads",
                  detail::concat("which does not divide ", fields.path_of("heads"), " (", form.heads, ")"));
  }
}

void read_rotary_scaling(Fields& fields, RotaryScaling& scaling) {
  fields.read("factor", scaling.factor, at_least(1));
  fields.read("low_turns", scaling.low_turns, above(0));
  fields.read("high_turns", scaling.high_turns, above(scaling.low_turns));
  fields.read("original_positions", scaling.original_positions, at_least(1));
}

void read_rotary(Fields& fields, ModelOptions& options) {
  BlockForm& form = options.block;
  fields.read("rotary_base", form.rotary_base, between(1, 1e30));
  fields.nest("rotary_scaling", [&](Fields& inner) { read_rotary_scaling(inner, form.rotary_scaling); });
  if (form.rotary_scaling.factor == 1) fields.settle("rotary_scaling", nullptr);

  const int64_t head_width = head_width_of(options), turned = ops::turned_width(head_width, form);
  if (form.position_encoding != PositionEncoding::rotary || (turned > 0 && turned % 2 == 0)) return;
  if (form.rotary_fraction != 1) {
    fields.refuse("rotary_fraction", detail::concat("which turns ", turned, " of a head's ", head_width,
                                                    " entries, but that must be an even number above 0"));
  }
  const std::string cause =
      form.head_width ? fields.path_of("head_width") : fields.path_of("width") + " / " + fields.path_of("heads");
  fields.refuse("position_encoding",
                detail::concat("which needs heads of an even width, but ", cause, " is ", head_width));
}

void read_window(Fields& fields, BlockForm& form) {
  fields.read("attention_window", form.attention_window, between(1, widest));
  if (form.attention_window && !form.causal) {
    fields.refuse("attention_window", "which looks back from a query, but " + fields.path_of("causal") + " is false");
  }
}

void read_input(Fields& fields, ModelOptions& options, const Dimensions& dimensions) {
  fields.choose("input", options.input, {"tokens", "values"});
  if (options.input == Input::values &&
      (dimensions.vocabulary == 0 || std::ssize(dimensions.token_values) != dimensions.vocabulary)) {
    fields.refuse("input", "but the task gives no value for its tokens, as matrix_completion does");
  }
  fields.read("token_type", options.token_type);
  fields.read("zero_token", options.zero_token, between(0, static_cast<double>(dimensions.vocabulary - 1)));
  if (options.zero_token && options.tied_readout) {
    fields.refuse("zero_token", "but a tied readout would train that token's embedding");
  }
  if (options.zero_token && options.input == Input::values) {
    fields.refuse("zero_token", "but a model whose input is \"values\" has no table of tokens; set it to null");
  }
  fields.read("padding_token", options.padding_token, between(0, static_cast<double>(dimensions.vocabulary - 1)));
  if (options.padding_token && options.input == Input::values) {
    fields.refuse("padding_token", "but a model whose input is \"values\" has no table of tokens; set it to null");
  }
  if (options.padding_token && options.zero_token && options.padding_token != options.zero_token) {
    fields.refuse("padding_token",
                  "but only one token can be held, and " + fields.path_of("zero_token") + " is another");
  }
}

bool is_preset(const std::string& type) { return std::ranges::count(preset_names(), type) > 0; }

Json form_as_json(ModelOptions options) {
  Fields fields;
  read_form(fields, options);
  return fields.finish();
}

}  // namespace

Json preset_choices(const std::string& type, bool masked_language) {
  return is_preset(type) ? form_as_json(preset(type, masked_language)) : Json::object();
}

Json preset_choices(const std::string& type, const Dimensions& dimensions) {
  return is_preset(type) ? form_as_json(with_preset({}, type, dimensions)) : Json::object();
}

ModelOptions parse_model(const Json& model, const Dimensions& dimensions) {
  Fields fields(model, "model");
  ModelOptions options;
  read_model(fields, options, dimensions);
  return options;
}

void read_model(Fields& fields, ModelOptions& options, const Dimensions& dimensions) {
  fields.choose("type", options.type, preset_names());
  if (!dimensions.why_no_transformer.empty()) fields.refuse("type", dimensions.why_no_transformer);
  options = with_preset(options, options.type, dimensions);
  fields.read("width", options.width, between(1, widest));
  fields.read("layers", options.layers, between(1, 1000));
  read_heads(fields, options);
  // The JSON shows the default width of the MLP, while the struct's goes on following `width`.
  fields.read("mlp_width", options.mlp_width, between(0, 4 * widest));
  fields.settle("mlp_width", filled_in(options, dimensions).mlp_width.value_or(0));
  fields.read("positions", options.positions, between(1, widest));
  if (options.positions && *options.positions < dimensions.positions) {
    fields.refuse("positions", detail::concat("but the task's sequences have ", dimensions.positions));
  }

  read_form(fields, options);
  read_rotary(fields, options);
  read_window(fields, options.block);
  if (options.block.parallel_branches && options.block.norm_place == NormPlace::post) {
    fields.refuse("parallel_branches",
                  "but " + fields.path_of("norm_place") + " is \"post\", which puts a norm between the branches");
  }
  if (dimensions.causal && !options.block.causal) {
    fields.refuse("causal", "so the model would see the tokens that the task asks it to predict; set it to true, or " +
                                fields.path_of("type") + " to gpt2 or llama");
  }
  if (options.tied_readout && dimensions.outputs != dimensions.vocabulary) {
    fields.refuse("tied_readout", detail::concat("but the task has ", dimensions.vocabulary, " tokens and ",
                                                 dimensions.outputs, " outputs"));
  }
  read_input(fields, options, dimensions);
  fields.read("dropout", options.dropout, {.low = 0, .high = 1, .excludes_high = true});
  read_deviations(fields, options.init_std);
  read_scaling(fields, "init_scaling", options.init_scaling);
  if (options.init_scaling.factors.empty()) return;
  check_scaling(options.init_scaling, fields.path_of("init_scaling"), plan_parameters(options, dimensions));
}

}  // namespace abrupt
