#include "model/transformer/layout.hpp"

#include "core/names.hpp"
#include "core/suggestion.hpp"

namespace abrupt {

const std::vector<std::string>& component_names() {
  static const std::vector<std::string> names = {"attention",          "mlp",     "token_embedding",
                                                 "position_embedding", "readout", "norms"};
  return names;
}

bool Parameter::matches(const std::string& selector) const {
  return selector == component_names()[static_cast<size_t>(component)] || fits(selector, name) ||
         std::ranges::any_of(aliases, [&](const std::string& alias) { return fits(selector, alias); });
}

ModelOptions filled_in(ModelOptions options, const Dimensions& dimensions) {
  options = with_preset(options, options.type, dimensions);
  options.mlp_width = options.mlp_width.value_or(4 * options.width);
  options.positions = options.positions.value_or(dimensions.positions);
  return options;
}

int64_t head_width_of(const ModelOptions& options) {
  return options.block.head_width.value_or(options.width / options.block.heads);
}

AttentionBiases attention_biases_of(const ModelOptions& options) {
  if (options.attention_biases != AttentionBiases::same) return options.attention_biases;
  return options.biases ? AttentionBiases::all : AttentionBiases::none;
}

std::vector<PlannedParameter> plan_parameters(const ModelOptions& given, const Dimensions& dimensions) {
  const ModelOptions options = filled_in(given, dimensions);
  const BlockForm& form = options.block;
  const int64_t width = options.width, head_width = head_width_of(options);
  const int64_t query_width = form.heads * head_width, key_width = form.key_heads.value_or(form.heads) * head_width;
  const AttentionBiases attention_biases = attention_biases_of(options);
  const int64_t mlp_width = options.mlp_width.value_or(0);
  const int64_t positions = options.positions.value_or(0);
  std::vector<PlannedParameter> plan;
  std::optional<int64_t> layer;
  const auto add = [&](const std::string& name, Component component, Role role, std::vector<int64_t> shape) {
    plan.push_back({{layer ? block_prefix(*layer) + name : name, component, role, layer, {}}, std::move(shape)});
  };
  const auto add_linear = [&](const std::string& name, Component component, int64_t outputs, int64_t inputs) {
    add(name + ".weight", component, Role::matrix, {outputs, inputs});
    const bool in_attention = attention_biases == AttentionBiases::all ||
                              (attention_biases == AttentionBiases::query_key_value && name != "attn.output");
    if (component == Component::attention ? in_attention : options.biases) {
      add(name + ".bias", component, Role::vector, {outputs});
    }
  };
  const auto add_by_head = [&](const std::string& name, int64_t heads) {
    const size_t first = plan.size();
    add_linear(name, Component::attention, heads * head_width, width);
    for (size_t index = first; index < plan.size(); ++index) plan[index].parameter.head_slices = {0, heads, form.heads};
  };
  const auto add_norm = [&](const std::string& name, std::optional<int64_t> size = {}) {
    add(name + ".weight", Component::norms, Role::vector, {size.value_or(width)});
    if (options.biases && form.norm == NormKind::layer_norm) {
      add(name + ".bias", Component::norms, Role::vector, {size.value_or(width)});
    }
  };

  if (options.input == Input::values) {
    add("value_embed.weight", Component::token_embedding, Role::embedding, {2, width});
  } else if (dimensions.vocabulary > 0) {
    add("embed.weight", Component::token_embedding, Role::embedding, {dimensions.vocabulary, width});
  }
  if (dimensions.features > 0) {
    add("feature_embed.weight", Component::token_embedding, Role::embedding, {dimensions.features, width});
  }
  if (form.position_encoding == PositionEncoding::learned) {
    add("pos_embed.weight", Component::position_embedding, Role::embedding, {positions, width});
  }
  if (options.token_type) add("type_embed.weight", Component::position_embedding, Role::embedding, {1, width});
  if (form.norm_place == NormPlace::post) add_norm("embed_norm");
  for (int64_t index = 0; index < options.layers; ++index) {
    layer = index;
    add_by_head("attn.query", form.heads);
    add_by_head("attn.key", key_width / head_width);
    add_by_head("attn.value", key_width / head_width);
    if (form.query_key_norm != QueryKeyNorm::none) {
      const bool each_head = form.query_key_norm == QueryKeyNorm::each_head;
      add_norm("attn.query_norm", each_head ? head_width : query_width);
      add_norm("attn.key_norm", each_head ? head_width : key_width);
    }
    const size_t output_weight = plan.size();
    add_linear("attn.output", Component::attention, width, query_width);
    plan[output_weight].parameter.head_slices = {1, form.heads, form.heads};
    add_norm("attn_norm");
    if (mlp_width == 0) continue;
    if (form.gated_mlp) add_linear("mlp.gate", Component::mlp, mlp_width, width);
    add_linear("mlp.input", Component::mlp, mlp_width, width);
    add_linear("mlp.output", Component::mlp, width, mlp_width);
    add_norm("mlp_norm");
  }
  layer.reset();
  if (form.norm_place != NormPlace::post) add_norm("final_norm");
  if (options.readout_transform) {
    add_linear("readout_transform", Component::readout, width, width);
    add_norm("readout_norm");
  }
  if (!options.tied_readout) add("readout.weight", Component::readout, Role::matrix, {dimensions.outputs, width});
  if (options.biases && options.readout_bias)
    add("readout.bias", Component::readout, Role::vector, {dimensions.outputs});
  return plan;
}

std::optional<std::string> selector_fault(const std::string& selector, const std::vector<PlannedParameter>& plan) {
  std::vector<std::string> names = component_names();
  std::erase(names, selector);  // a component that this model lacks
  for (const auto& [parameter, shape] : plan) {
    if (parameter.matches(selector)) return std::nullopt;
    names.push_back(parameter.name);
  }
  return selector + " matches no parameter" + guess_or_choices(selector, names);
}

std::vector<std::string> hook_points(const ModelOptions& options) {
  const BlockForm& form = options.block;
  const bool rotary = form.position_encoding == PositionEncoding::rotary;
  std::vector<std::string> names = {"hook_embed"};
  if (!rotary) names.emplace_back("hook_pos_embed");
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    const auto add = [&](std::initializer_list<const char*> points) {
      for (const char* point : points) names.push_back(block_prefix(layer) + point);
    };
    add({"hook_resid_pre", "attn.hook_q", "attn.hook_k", "attn.hook_v"});
    if (rotary) add({"attn.hook_rot_q", "attn.hook_rot_k"});
    add({"attn.hook_attn_scores", "attn.hook_pattern", "attn.hook_z", "hook_attn_out"});
    if (options.mlp_width != 0) {
      if (!form.parallel_branches) add({"hook_resid_mid"});
      add({"mlp.hook_pre"});
      if (form.gated_mlp) add({"mlp.hook_pre_linear"});
      add({"mlp.hook_post", "hook_mlp_out"});
    }
    if (form.norm_place == NormPlace::post) add({"hook_resid_post"});
    names.push_back(block_prefix(layer) + output_hook(form));
  }
  return names;
}

std::vector<std::string> detailed_hook_points(const ModelOptions& options) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& norm) {
    names.insert(names.end(), {norm + ".hook_scale", norm + ".hook_normalized"});
  };
  if (options.block.norm_place == NormPlace::post) add("embed.ln");
  for (const std::string& prefix : in_each_block(options, "")) {
    for (const char* point : head_detail_points) names.push_back(prefix + point);
    add(prefix + "ln1");
    if (options.mlp_width == 0) continue;
    names.push_back(prefix + "hook_mlp_in");
    add(prefix + "ln2");
  }
  if (options.block.norm_place != NormPlace::post) add("ln_final");
  if (options.readout_transform) add("mlm_head.ln");
  return names;
}

std::vector<std::string> in_each_block(const ModelOptions& options, const std::string& name) {
  std::vector<std::string> names(options.layers);
  for (int64_t layer = 0; layer < options.layers; ++layer) names[layer] = block_prefix(layer) + name;
  return names;
}

std::string block_prefix(int64_t layer) { return "blocks." + std::to_string(layer) + "."; }

std::string output_hook(const BlockForm& form) {
  return form.norm_place == NormPlace::post ? "hook_normalized_resid_post" : "hook_resid_post";
}

}  // namespace abrupt
