#include "abrupt/model/inference.hpp"
#include "bindings.hpp"

namespace abrupt::python {
namespace {

using PythonHooks = std::vector<std::pair<std::string, py::function>>;

/// They borrow the functions, and so must not outlive them.
Hooks hooks_from(const PythonHooks& given) {
  Hooks hooks;
  for (const auto& hook : given) {
    hooks.push_back({hook.first, [&hook](const at::Tensor& activation, const std::string& name) {
                       const py::gil_scoped_acquire gil;
                       return hook.second(activation, name).cast<at::Tensor>();
                     }});
  }
  return hooks;
}

at::Tensor run_forward(const Model& model, const Inputs& inputs, const PythonHooks& hooks) {
  return model.forward(inputs, hooks_from(hooks));
}

/// With a `seed`, they are those of a pass of training.
Inputs make_inputs(const OptionalTensor& tokens, const OptionalTensor& features, const OptionalTensor& mask,
                   const Weights& labels, std::optional<uint64_t> seed) {
  Inputs inputs = {or_undefined(tokens), or_undefined(features), or_undefined(mask)};
  inputs.labels = labels;
  if (seed) inputs.training = TrainingPass{*seed};
  return inputs;
}

at::Tensor run_generate(const Model& model, const at::Tensor& prompts, int64_t count, const PythonHooks& hooks) {
  return generate(model, prompts, count, hooks_from(hooks));
}

std::vector<std::string> all_hook_points(const Model& model) {
  std::vector<std::string> points = model.architecture().hook_points();
  std::ranges::copy(model.architecture().detailed_hook_points(), std::back_inserter(points));
  return points;
}

/// The model that computes with these very tensors, on their device. A first derivative takes fp32. A higher one, or
/// tensors of another type, take the reference kernels too.
Model with_tensors(const Model& model, const Weights& tensors, int derivative_order) {
  const at::Tensor& first = tensors.at(model.parameters().front().name);
  Compute compute = model.compute();
  if (derivative_order > 0) compute.precision = Precision::fp32;
  if (derivative_order > 1 || first.scalar_type() != at::kFloat) compute = {.kernels = Kernels::reference};
  compute.device = first.device();
  return model.with_weights(tensors, compute);
}

std::map<std::string, std::vector<std::string>> aliases_of(const Model& model) {
  std::map<std::string, std::vector<std::string>> aliases;
  for (const Parameter& parameter : model.parameters()) aliases[parameter.name] = parameter.aliases;
  return aliases;
}

py::dict parameters_of(const Model& model) {
  py::dict parameters;
  for (const Parameter& parameter : model.parameters()) parameters[parameter.name.c_str()] = parameter.value;
  return parameters;
}

}  // namespace

void bind_model(py::module_& module) {
  py::class_<Inputs>(module, "Inputs", py::module_local()).def(py::init(&make_inputs));
  py::class_<Model>(module, "Model", py::module_local())
      .def("forward", run_forward, WithoutGil())
      .def("bare", &Model::bare)
      .def("generate", run_generate, WithoutGil())
      .def("hook_names", &Model::hook_names)
      .def("all_hook_points", all_hook_points)
      .def("parameters", parameters_of)
      .def("stored_tensors", &Model::stored_tensors)
      .def("aliases", aliases_of)
      .def("with_tensors", with_tensors)
      .def("__reduce__",
           [](const Model&) { throw InputError("a Model cannot be pickled; save its state_dict(), or keep its run"); })
      .def("__deepcopy__",
           [](const Model& model, py::handle /*memo*/) { return model; });  // its tensors come with each call
}

}  // namespace abrupt::python
