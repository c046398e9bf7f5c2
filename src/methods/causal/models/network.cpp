#include "methods/causal/models/network.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/layer_norm.h>

#include <cmath>

#include "model/first_values.hpp"
#include "model/named.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt::causal {

void Sizes::read(Fields& fields) {
  fields.read("width", width, between(2, 1 << 16));
  fields.read("layers", layers, between(1, 1024));
  fields.read("heads", heads, between(1, 1024));
  fields.read("head_width", head_width, between(1, 1 << 16));
  fields.read("mlp_width", mlp_width, between(1, 1 << 20));
}

void Layout::add_linear(const std::string& name, int64_t outputs, int64_t inputs, Component component, bool has_bias) {
  parameters.push_back({{name + ".weight", component, Role::matrix, layer}, {outputs, inputs}});
  if (has_bias) parameters.push_back({{name + ".bias", component, Role::vector, layer}, {outputs}});
}

void Layout::add_norm(const std::string& name, int64_t width) {
  for (const char* part : {".weight", ".bias"})
    parameters.push_back({{name + part, Component::norms, Role::vector, layer}, {width}});
}

void Layout::add_embedding(const std::string& name, int64_t rows, int64_t width, Component component) {
  parameters.push_back({{name, component, Role::embedding, layer}, {rows, width}});
}

void Layout::add_attention(const std::string& prefix, const Sizes& sizes) {
  const int64_t inner = sizes.heads * sizes.head_width;
  for (const char* map : {"attn.query", "attn.key", "attn.value"})
    add_linear(prefix + map, inner, sizes.width, Component::attention);
  add_linear(prefix + "attn.output", sizes.width, inner, Component::attention);
}

void Layout::add_mlp(const std::string& prefix, const Sizes& sizes) {
  add_linear(prefix + "mlp.input", sizes.mlp_width, sizes.width, Component::mlp);
  add_linear(prefix + "mlp.output", sizes.width, sizes.mlp_width, Component::mlp);
}

at::Tensor Pass::linear(const std::string& name, const at::Tensor& input) const {
  return ops::linear(input, affine(weights, name), compute.precision);
}

at::Tensor Pass::norm(const std::string& name, const at::Tensor& input) const {
  const auto [weight, bias] = affine(weights, name);
  return at::layer_norm(input, {input.size(-1)}, weight, bias, ops::causal_norm_epsilon);
}

at::Tensor Pass::mlp(const std::string& prefix, const at::Tensor& input) const {
  return linear(prefix + "mlp.output", linear(prefix + "mlp.input", input).relu());
}

ops::AttentionWeights Pass::attention(const std::string& prefix, int64_t heads) const {
  const auto map = [&](const char* name) { return affine(weights, prefix + name); };
  return {map("attn.query"), map("attn.key"), map("attn.value"), map("attn.output"), heads};
}

at::Tensor Pass::read_out(const std::string& name, const at::Tensor& input) const {
  return ops::linear(input, affine(weights, name), Precision::fp32);
}

std::string Network::training_kernels(const Compute& compute, bool /*has_mask*/) const {
  const bool is_tuned =
      compute.kernels == Kernels::tuned && compute.precision != Precision::bf16 && compute.device.is_cpu();
  return is_tuned ? ops::block_kernels({}, compute) : "reference";
}

void Network::initialize(const Parameter& parameter, uint64_t seed) const {
  if (parameter.role == Role::matrix) {
    fill_normal(parameter, seed, 1 / std::sqrt(3 * parameter.value.size(1)));
  } else if (parameter.component == Component::token_embedding && parameter.role == Role::vector) {
    fill_normal(parameter, seed, 1 / std::sqrt(3));  // without it, a norm would leave only the sign of a cell
  } else {
    Architecture::initialize(parameter, seed);
  }
}

at::Tensor causes_in(const Inputs& inputs) {
  const int64_t variables = inputs.length();
  const at::Tensor others = ~at::eye(variables, inputs.features.options().dtype(at::kBool));
  const at::Tensor& mask = inputs.attention_mask;
  return (mask.defined() ? mask.reshape({inputs.size(), -1, variables}) & others : others.tril())
      .expand({inputs.size(), variables, variables});
}

std::vector<std::string> in_blocks(const std::string& prefix, int64_t layers,
                                   std::initializer_list<const char*> names) {
  std::vector<std::string> points;
  for (int64_t layer = 0; layer < layers; ++layer) {
    for (const char* name : names) points.push_back(prefix + block_prefix(layer) + name);
  }
  return points;
}

void require_task(const Fields& fields, const Dimensions& dimensions, bool fits, const std::string& tasks) {
  if (!fits || dimensions.vocabulary > 0 || dimensions.features == 0)
    fields.refuse("type", "which needs a task like " + tasks);
}

}  // namespace abrupt::causal
