#include "abrupt/model/transformer.hpp"

#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "abrupt/core/random.hpp"
#include "core/names.hpp"
#include "core/transfer.hpp"
#include "model/layout.hpp"
#include "model/options_json.hpp"
#include "model/scaling.hpp"
#include "ops/embedding.hpp"
#include "ops/readout.hpp"
#include "ops/tuned.hpp"

namespace abrupt {
namespace {

/// The hooks of one call, by the points that they match.
class HookTable {
 public:
  HookTable(const Transformer& model, const Hooks& hooks) {
    for (const Hook& hook : hooks) {
      for (const std::string& name : model.hook_names(hook.pattern)) by_point_.emplace(name, &hook);
    }
  }

  at::Tensor apply(const std::string& name, at::Tensor activation) const {
    for (auto [hook, end] = by_point_.equal_range(name); hook != end; ++hook) {
      at::Tensor edited = hook->second->function(activation, name);
      if (!edited.defined() || edited.sizes() != activation.sizes()) {
        throw Error("the hook on ", name, " must return a tensor of shape ", activation.sizes());
      }
      activation = edited.to(activation.options());
    }
    return activation;
  }

  bool has(const std::string& name) const { return by_point_.contains(name); }

  /// Whether a point strictly between a block's input and its output is hooked.
  bool reaches_inside(const std::string& block, const BlockForm& form) const {
    return std::ranges::any_of(by_point_, [&](const auto& entry) {
      const std::string& name = entry.first;
      return name.starts_with(block) && name != block + "hook_resid_pre" && name != block + output_hook(form);
    });
  }

 private:
  std::multimap<std::string, const Hook*> by_point_;
};

/// The weight and the bias under a name; what the model lacks is undefined.
ops::Affine affine(const std::vector<Parameter>& parameters, const std::string& name) {
  const auto value = [&](const std::string& full_name) {
    const auto found = std::ranges::find(parameters, full_name, &Parameter::name);
    return found != parameters.end() ? found->value : at::Tensor();
  };
  return {value(name + ".weight"), value(name + ".bias")};
}

ops::BlockWeights block_weights(const std::vector<Parameter>& parameters, const std::string& block) {
  const auto at = [&](const char* name) { return affine(parameters, block + name); };
  return {at("attn.query"), at("attn.key"),   at("attn.value"), at("attn.output"), at("attn_norm"),
          at("mlp.input"),  at("mlp.output"), at("mlp_norm"),   at("mlp.gate")};
}

/// From the last block's output to what the readout reads.
at::Tensor before_readout(at::Tensor state, const Transformer& model) {
  const BlockForm& form = model.options().block;
  const auto at = [&](const char* name) { return affine(model.parameters(), name); };
  if (form.norm_place == NormPlace::pre) state = ops::normalize(state, at("final_norm"), form);
  if (!model.options().readout_transform) return state;
  const at::Tensor dense = ops::linear(state, at("readout_transform"), model.compute().precision);
  return ops::normalize(ops::activate(dense, form.activation), at("readout_norm"), form);
}

/// Tokens on a GPU are taken on trust, since looking at them would wait for it.
void check_tokens(const at::Tensor& tokens, int64_t vocabulary, int64_t positions) {
  if (tokens.dim() != 2 || tokens.scalar_type() != at::kLong || tokens.numel() == 0 || tokens.size(1) > positions) {
    throw InputError("the model needs int64 tokens [batch, up to ", positions, " positions], but got ",
                     tokens.scalar_type(), tokens.sizes());
  }
  if (!tokens.is_cpu()) return;
  for (const auto token : {tokens.min().item<int64_t>(), tokens.max().item<int64_t>()}) {
    if (token < 0 || token >= vocabulary)
      throw InputError("token ", token, " is beyond the vocabulary of ", vocabulary);
  }
}

at::Tensor draw_normal(const Parameter& parameter, uint64_t seed, double deviation) {
  // On a CPU this is the weight itself: the allocator would keep some of the memory of temporary copies.
  at::Tensor drawn = parameter.value.detach().to(at::kCPU, at::kFloat).contiguous();
  const int64_t columns = drawn.size(1);
  auto* values = drawn.data_ptr<float>();
  at::parallel_for(0, drawn.size(0), 16, [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      Random random(seed, "weights/" + parameter.name, 0, row);
      std::generate_n(values + row * columns, columns, [&] { return static_cast<float>(deviation * random.normal()); });
    }
  });
  return drawn;
}

}  // namespace

Transformer::Transformer(ModelOptions options, Dimensions dimensions, Compute compute)
    : options_(filled_in(std::move(options), dimensions)), dimensions_(std::move(dimensions)), compute_(compute) {
  Fields check(Json::object(), "model");
  read_model(check, options_, dimensions_);
  for (auto& [parameter, shape] : plan_parameters(options_, dimensions_)) {
    parameter.value = at::zeros(shape, at::TensorOptions(compute_.device));
    parameters_.push_back(std::move(parameter));
  }
  if (options_.input == Input::values) {
    const at::Tensor values = at::tensor(dimensions_.token_values).unsqueeze(1);
    token_features_ = at::stack({values.nan_to_num(0), values.isnan().to(at::kFloat)}).to(compute_.device);
  }
}

at::Tensor Transformer::token_embeddings() const {
  if (options_.input == Input::tokens) return parameter("embed.weight").value;
  // Not a matrix product, which TF32 would round.
  const at::Tensor& map = parameter("value_embed.weight").value;
  return (token_features_[0] * map[0]).addcmul(token_features_[1], map[1]);
}

void Transformer::initialize(uint64_t seed) {
  const InitialDeviations& of = options_.init_std;
  const std::array deviations = {of.attention, of.mlp, of.token_embedding, of.position_embedding, of.readout};
  for (const Parameter& parameter : parameters_) {
    const at::Tensor value = parameter.value.detach();
    const double factor = factor_for(parameter, options_.init_scaling, options_.layers);
    if (parameter.role == Role::vector) {
      value.fill_(parameter.name.ends_with(".bias") ? 0 : factor);
    } else {
      value.copy_(draw_normal(parameter, seed, factor * deviations.at(static_cast<size_t>(parameter.component))));
    }
    if (parameter.component == Component::token_embedding && options_.zero_token) value[*options_.zero_token].zero_();
  }
}

at::Tensor Transformer::forward(const at::Tensor& tokens, const Hooks& hooks) const {
  const at::Tensor token_table = token_embeddings();
  check_tokens(tokens, token_table.size(0), options_.positions.value_or(0));
  const HookTable table(*this, hooks);
  const BlockForm& form = options_.block;

  const ops::Tap embedding_tap = [&](std::string_view hook, const at::Tensor& rows) {
    return table.apply(std::string(hook), rows);
  };
  const bool embedding_hooked = table.has("hook_embed") || table.has("hook_pos_embed");
  const ops::EmbeddingWeights embedding = {
      token_table, affine(parameters_, "pos_embed").weight, affine(parameters_, "embed_norm"),
      options_.zero_token ? options_.zero_token : options_.padding_token, affine(parameters_, "type_embed").weight};
  at::Tensor state = ops::embed(send(tokens, compute_.device), embedding, form, compute_.kernels,
                                embedding_hooked ? embedding_tap : nullptr);

  for (int64_t layer = 0; layer < options_.layers; ++layer) {
    const std::string block = block_prefix(layer);
    const ops::BlockWeights weights = block_weights(parameters_, block);
    const ops::Tap tap = [&](std::string_view hook, const at::Tensor& activation) {
      return table.apply(block + std::string(hook), activation);
    };
    state = tap("hook_resid_pre", state);
    state = table.reaches_inside(block, form) ? ops::block(state, weights, form, compute_.precision, tap)
                                              : ops::block(state, weights, form, compute_);
    state = tap(output_hook(form), state);
  }

  ops::Affine readout = affine(parameters_, "readout");
  if (options_.tied_readout) readout.weight = token_table;
  return ops::read_out(before_readout(state, *this), readout, compute_);
}

std::vector<std::string> Transformer::hook_names(const std::string& pattern) const {
  std::vector<std::string> names = hook_points(options_);
  std::erase_if(names, [&](const std::string& name) { return !fits(pattern, name); });
  if (!names.empty()) return names;

  ModelOptions one_block = options_;
  one_block.layers = 1;
  throw InputError("no hook matches ", pattern, "; did you mean ", nearest(pattern, hook_points(options_)),
                   "? There are ", listing(hook_points(one_block)), ", and the same up to blocks.",
                   options_.layers - 1);
}

const Parameter& Transformer::parameter(const std::string& name) const {
  const auto found = std::ranges::find(parameters_, name, &Parameter::name);
  if (found != parameters_.end()) return *found;
  std::vector<std::string> names(parameters_.size());
  std::ranges::transform(parameters_, names.begin(), &Parameter::name);
  throw InputError("the model has no parameter ", name, "; did you mean ", nearest(name, names), "?");
}

Transformer Transformer::clone(Compute compute) const {
  Transformer copy = *this;
  copy.compute_ = compute;
  if (token_features_.defined()) copy.token_features_ = token_features_.to(compute.device);
  for (Parameter& parameter : copy.parameters_) {
    parameter.value = parameter.value.detach().to(compute.device, at::kFloat, false, true);
  }
  return copy;
}

}  // namespace abrupt
