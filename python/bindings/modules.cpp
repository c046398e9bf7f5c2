// A PyTorch module as an `Architecture`.

#include "bindings.hpp"

namespace abrupt::python {
namespace {

class ModuleArchitecture : public Architecture {
 public:
  explicit ModuleArchitecture(const py::object& source)
      : layout_(source.attr("description").cast<Json>()), source_(share(source)) {}

  std::vector<PlannedParameter> parameters() const override {
    std::vector<PlannedParameter> plan;
    for (const Json& given : layout_.at("parameters")) {
      Parameter parameter = {.name = given.at("name"), .aliases = given.at("aliases")};
      Fields fields(given);
      fields.choose("component", parameter.component, component_names());
      fields.choose("role", parameter.role, {"matrix", "embedding", "vector"});
      fields.read("layer", parameter.layer);
      plan.push_back({parameter, given.at("shape")});
    }
    return plan;
  }

  at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                     const Compute& compute) const override {
    const py::gil_scoped_acquire gil;
    const py::cpp_function see(
        [&](const std::string& point, const at::Tensor& activation) { return hook(point, activation); }, WithoutGil());
    return source_
        ->attr("forward")(weights, inputs.tokens, inputs.features, inputs.attention_mask, hook.points(), see,
                          seed_of(inputs, "dropout"), compute.precision == Precision::bf16,
                          compute.kernels == Kernels::reference)
        .cast<at::Tensor>();
  }

  void initialize(const Parameter& parameter, uint64_t seed) const override {
    initialize_buffer(parameter.name, parameter.value.detach(), seed);
  }

  void initialize_buffer(const std::string& name, const at::Tensor& value, uint64_t seed) const override {
    const py::gil_scoped_acquire gil;
    value.copy_(source_->attr("first_value")(name, Random(seed, "weights").bits()).cast<at::Tensor>());
  }

  Weights stored_buffers() const override {
    const py::gil_scoped_acquire gil;
    return source_->attr("buffers").cast<Weights>();
  }

  std::string code_version() const override { return layout_.at("code_version"); }
  std::vector<std::string> hook_points() const override { return layout_.at("hook_points"); }
  std::vector<std::string> state_points() const override { return layout_.at("state_points"); }
  std::vector<std::string> patch_points() const override { return layout_.at("patch_points"); }
  bool is_causal() const override { return layout_.at("causal"); }

  ModelSizes model_sizes() const override {
    const Json& sizes = layout_.at("sizes");
    return {sizes.at("layers"), sizes.at("width"), sizes.at("mlp_width"), sizes.at("heads"), sizes.at("head_width")};
  }

  at::Tensor token_embeddings(const Weights& weights) const override {
    const Json& name = layout_.at("token_embedding");
    return name.is_null() || !weights.contains(name) ? at::Tensor() : weights.at(name);
  }

  at::Tensor normalize_last_state(const at::Tensor& state, const Weights& weights) const override {
    const py::gil_scoped_acquire gil;
    return source_->attr("normalize_last_state")(state, weights).cast<at::Tensor>();
  }

 private:
  Json layout_;
  Shared source_;
};

/// The module with the weights that it has.
Model model_of_module(const py::object& source, const Json& task, const std::string& device) {
  const Dimensions dimensions = {.vocabulary = task.at("vocabulary"),
                                 .positions = task.at("positions"),
                                 .outputs = task.at("outputs"),
                                 .features = task.at("features")};
  Model model = Model::of(std::make_shared<ModuleArchitecture>(source), dimensions, {c10::Device(device)});
  model.initialize(0);
  return model;
}

}  // namespace

ModelType python_model(const Json& defaults, const py::object& make) {
  return [defaults, maker = share(make)](Fields& fields, const Dimensions& dimensions) {
    const Json options = read_options(fields, defaults);
    const Json task = {{"vocabulary", dimensions.vocabulary},
                       {"positions", dimensions.positions},
                       {"outputs", dimensions.outputs},
                       {"features", dimensions.features},
                       {"causal", dimensions.causal}};
    const py::gil_scoped_acquire gil;
    return std::make_unique<ModuleArchitecture>((*maker)(options, task));
  };
}

void bind_modules(py::module_& module) { module.def("model_of_module", model_of_module); }

}  // namespace abrupt::python
