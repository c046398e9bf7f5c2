#include "abrupt/model/model.hpp"

#include <ATen/ops/zeros.h>

#include <ATen/core/grad_mode.h>
#include <algorithm>
#include <array>

#include "core/fp32_scope.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "core/transfer.hpp"
#include "model/hook_points.hpp"
#include "model/slices.hpp"

namespace abrupt {
namespace {

std::string shape_of(const at::Tensor& tensor) {
  return tensor.defined() ? detail::concat(tensor.scalar_type(), tensor.sizes()) : "none";
}

/// Tokens on a GPU are taken on trust, since looking at them would wait for it.
void check_tokens(const at::Tensor& tokens, int64_t vocabulary, int64_t positions) {
  if (!tokens.defined() || tokens.dim() != 2 || tokens.scalar_type() != at::kLong || tokens.numel() == 0 ||
      tokens.size(1) > positions) {
    throw InputError("the model needs int64 tokens [batch, up to ", positions, " positions], but got ",
                     shape_of(tokens));
  }
  if (!tokens.is_cpu()) return;
  for (const auto token : {tokens.min().item<int64_t>(), tokens.max().item<int64_t>()}) {
    if (token < 0 || token >= vocabulary)
      throw InputError("token ", token, " is beyond the vocabulary of ", vocabulary);
  }
}

void check_inputs(const Inputs& inputs, const Dimensions& dimensions, int64_t positions) {
  const at::Tensor &tokens = inputs.tokens, &features = inputs.features, &mask = inputs.attention_mask;
  if (dimensions.vocabulary == 0 && tokens.defined()) throw InputError("the model reads no tokens, only features");
  if (dimensions.features == 0 && features.defined()) throw InputError("the model reads no features, only tokens");
  if (dimensions.vocabulary > 0) check_tokens(tokens, dimensions.vocabulary, positions);
  if (dimensions.features > 0 &&
      (!features.defined() || features.dim() != 3 || !features.is_floating_point() || features.numel() == 0 ||
       inputs.length() > positions ||
       features.sizes() != at::IntArrayRef{inputs.size(), inputs.length(), dimensions.features})) {
    throw InputError("the model needs real features [batch, up to ", positions, " positions, ", dimensions.features,
                     "], but got ", shape_of(features));
  }
  if (!mask.defined()) return;
  const std::array sizes = {inputs.size(), inputs.length(), inputs.length()};
  if (mask.scalar_type() != at::kBool ||
      (mask.sizes() != sizes && mask.sizes() != at::IntArrayRef(sizes).slice(0, 2))) {
    throw InputError("an attention mask must be bool [batch, key] or [batch, query, key], but is ", shape_of(mask));
  }
}

}  // namespace

ActiveHooks::ActiveHooks(const Model& model, const Hooks& hooks, const Inputs& inputs) : inputs_(inputs) {
  for (const Hooks* list : {&model.permanent_hooks(), &hooks}) {
    for (const Hook& hook : *list) {
      for (const std::string& name : model.hook_names(hook.pattern)) by_point_.emplace(name, &hook);
    }
  }
}

at::Tensor ActiveHooks::operator()(const std::string& point, at::Tensor activation) const {
  for (auto [entry, end] = by_point_.equal_range(point); entry != end; ++entry) {
    const at::Tensor edited = entry->second->function(activation, {point, inputs_});
    if (!edited.defined() || edited.sizes() != activation.sizes()) {
      throw Error("the hook on ", point, " must return a tensor of shape ", activation.sizes());
    }
    activation = edited.to(activation.options());
  }
  return activation;
}

std::optional<AttentionEdit> ActiveHooks::as_attention_edit(const PointTest& test, int64_t heads,
                                                            at::ScalarType type) const {
  const auto is_opaque = [&](const auto& entry) { return test(entry.first) && !entry.second->attention_edit; };
  if (std::ranges::any_of(by_point_, is_opaque)) return std::nullopt;
  AttentionEdit all;
  for (const auto& [point, hook] : by_point_) {
    if (test(point)) all = all.then(hook->attention_edit(inputs_, heads, type));
  }
  return all;
}

std::vector<std::string> ActiveHooks::points() const {
  std::vector<std::string> names = keys_of(by_point_);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

bool ActiveHooks::any(const PointTest& test) const {
  return std::ranges::any_of(by_point_, [&](const auto& entry) { return test(entry.first); });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): an override moves the state on
at::Tensor Architecture::forward_from(int64_t entry_point, at::Tensor /*state*/, const Weights& /*weights*/,
                                      const at::Tensor& /*attention_mask*/, const ActiveHooks& /*hook*/,
                                      const Compute& /*compute*/) const {
  throw Error("the model has entry_points, but no forward_from to go on from entry point ", entry_point);
}

Model Model::of(std::shared_ptr<const Architecture> architecture, Dimensions dimensions, Compute compute) {
  Model model;
  model.architecture_ = std::move(architecture);
  model.dimensions_ = std::move(dimensions);
  model.compute_ = compute;
  for (const auto& [name, buffer] : model.architecture_->buffers()) model.tensors_[name] = buffer.to(compute.device);
  for (const auto& [name, buffer] : model.architecture_->stored_buffers()) {
    model.tensors_[name] = buffer.to(compute.device, buffer.scalar_type(), false, true);
    model.stored_buffers_.push_back(name);
  }
  for (auto& [parameter, shape] : model.architecture_->parameters()) {
    if (shape.empty() || std::ranges::min(shape) < 1 || (parameter.role == Role::vector) != (shape.size() == 1)) {
      throw Error("the parameter ", parameter.name, " has shape ", at::IntArrayRef(shape),
                  ", but a Role::vector needs one axis, any other role more, and no axis may be empty");
    }
    parameter.value = at::zeros(shape, at::TensorOptions(compute.device));
    if (!model.tensors_.emplace(parameter.name, parameter.value).second) {
      throw Error("the model has two tensors named ", parameter.name);
    }
    model.parameters_.push_back(std::move(parameter));
  }
  return model;
}

void Model::initialize(uint64_t seed) {
  const at::NoGradGuard no_gradients;
  for (const Parameter& parameter : parameters_) architecture_->initialize(parameter, seed);
  for (const std::string& name : stored_buffers_) architecture_->initialize_buffer(name, tensors_.at(name), seed);
}

at::Tensor Model::forward(const Inputs& inputs, const Hooks& hooks) const {
  check_inputs(inputs, dimensions_, longest_sequence(*this));
  const Fp32Scope exact_products;
  Inputs sent = inputs.map([&](const at::Tensor& tensor) { return send(tensor, compute_.device); });
  if (sent.features.defined()) sent.features = sent.features.to(parameters_.front().value.scalar_type());

  at::Tensor outputs = architecture_->forward(tensors_, sent, ActiveHooks(*this, hooks, sent), compute_);
  if (const std::array sizes = {sent.size(), sent.length(), dimensions_.outputs};
      !outputs.defined() || outputs.sizes() != sizes) {
    throw Error("the model must give outputs ", at::IntArrayRef(sizes), ", but gave ", shape_of(outputs));
  }
  return outputs;
}

at::Tensor Model::forward_from(int64_t entry_point, const at::Tensor& state, const Inputs& inputs,
                               const Hooks& hooks) const {
  const Fp32Scope exact_products;
  const Inputs sent = inputs.map([&](const at::Tensor& tensor) { return send(tensor, compute_.device); });
  return architecture_->forward_from(entry_point, state, tensors_, sent.attention_mask, ActiveHooks(*this, hooks, sent),
                                     compute_);
}

std::vector<std::string> Model::hook_names(const std::string& pattern) const {
  return matching_points(*architecture_, pattern);
}

const Parameter& Model::parameter(const std::string& name) const {
  const auto found = std::ranges::find(parameters_, name, &Parameter::name);
  if (found != parameters_.end()) return *found;
  std::vector<std::string> names(parameters_.size());
  std::ranges::transform(parameters_, names.begin(), &Parameter::name);
  throw InputError("the model has no parameter ", name, guess_or_choices(name, names));
}

Weights Model::weights() const {
  Weights weights;
  for (const Parameter& parameter : parameters_) weights[parameter.name] = parameter.value;
  return weights;
}

Weights Model::stored_tensors() const {
  Weights stored = weights();
  for (const std::string& name : stored_buffers_) stored[name] = tensors_.at(name);
  return stored;
}

Model Model::with_weights(const Weights& weights, Compute compute) const {
  Model moved = *this;
  moved.compute_ = compute;
  for (const auto& [name, tensor] : weights) {
    const bool is_buffer = std::ranges::count(stored_buffers_, name) > 0;
    if (const at::IntArrayRef shape = (is_buffer ? tensors_.at(name) : parameter(name).value).sizes();
        !tensor.defined() || tensor.sizes() != shape) {
      throw InputError(name, " needs a tensor of shape ", shape, ", but got ", shape_of(tensor));
    }
    moved.tensors_[name] = tensor;
  }
  for (auto& [name, tensor] : moved.tensors_) tensor = tensor.to(compute.device);
  for (Parameter& parameter : moved.parameters_) parameter.value = moved.tensors_.at(parameter.name);
  return moved;
}

Model Model::clone(Compute compute) const {
  Weights copies = weights();
  for (auto& [name, tensor] : copies) tensor = tensor.detach().to(compute.device, at::kFloat, false, true);
  for (const std::string& name : stored_buffers_) copies[name] = tensors_.at(name).clone();
  return with_weights(copies, compute);
}

Model Model::with_permanent_hooks(Hooks hooks) const {
  Model hooked = *this;
  hooked.permanent_hooks_ = std::move(hooks);
  return hooked;
}

at::Tensor Model::token_embeddings() const {
  at::Tensor embeddings = architecture_->token_embeddings(tensors_);
  if (!embeddings.defined())
    throw InputError("the model reads no tokens, or its architecture shows no embeddings of them");
  return embeddings;
}

const ModelOptions& Model::options() const {
  const ModelOptions* layout = architecture_->weight_layout();
  if (layout == nullptr) throw InputError("this needs the weights of the built-in transformer, in full precision");
  return *layout;
}

}  // namespace abrupt
