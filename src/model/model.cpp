#include "abrupt/model/model.hpp"

#include <ATen/ops/zeros.h>

#include <ATen/core/grad_mode.h>
#include <algorithm>
#include <array>

#include "core/fp32_scope.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "core/transfer.hpp"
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
  const auto& [tokens, features, mask] = inputs;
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

std::vector<std::string> matching(std::vector<std::string> names, const std::string& pattern) {
  std::erase_if(names, [&](const std::string& name) { return !fits(pattern, name); });
  return names;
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

bool ActiveHooks::any(const std::function<bool(const std::string&)>& test) const {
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

std::vector<std::string> Model::hook_names(const std::string& pattern) const {
  std::vector<std::string> points = architecture_->hook_points();
  if (auto names = matching(points, pattern); !names.empty()) return names;
  const std::vector<std::string> detailed = architecture_->detailed_hook_points();
  if (auto names = matching(detailed, pattern); !names.empty()) return names;

  points.insert(points.end(), detailed.begin(), detailed.end());
  if (points.empty()) throw InputError("no hook matches ", pattern, ": the model has no hook points");
  const std::string guess = did_you_mean(pattern, points);
  const std::vector<std::string> later = matching(points, "blocks.[1-9]*");
  std::erase_if(points, [](const std::string& name) { return fits("blocks.[1-9]*", name); });
  const std::string last_block = later.empty() ? "" : later.back().substr(0, later.back().find('.', 7));
  throw InputError("no hook matches ", pattern, guess.empty() ? ". There are " : guess + " There are ", listing(points),
                   later.empty() ? "" : ", and the same up to ", last_block);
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

Model Model::with_weights(const Weights& weights, Compute compute) const {
  Model moved = *this;
  moved.compute_ = compute;
  for (const auto& [name, tensor] : weights) {
    if (const at::IntArrayRef shape = parameter(name).value.sizes(); !tensor.defined() || tensor.sizes() != shape) {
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
