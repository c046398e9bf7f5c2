#include "abrupt/methods/quantization/quantize_run.hpp"
#include "follower.hpp"
#include "methods/quantization/calibration.hpp"

namespace abrupt::python {
namespace {

void quantize_run(const Path& run, const Path& out, std::optional<int64_t> step, const Json& given,
                  std::optional<int64_t> examples, const Overrides& overrides, py::handle progress) {
  QuantizeOptions options = {step, {}, examples, overrides};
  Fields fields(given);
  solvers::read_quantization(fields, options.quantization);
  quantize(open_run(run), out, options, Follower(progress).monitor());
}

QuantizedMatrix quantize_tensor(const at::Tensor& weight, const at::Tensor& inputs, const Json& given) {
  QuantizationOptions options;
  Fields fields(given);
  solvers::read_quantization(fields, options);
  return quantize_matrix(weight, inputs, options);
}

}  // namespace

void bind_quantization(py::module_& module) {
  module.def("quantize", quantize_run, WithoutGil());
  module.def("quantize_matrix", quantize_tensor, WithoutGil());
  py::class_<QuantizedMatrix>(module, "QuantizedMatrix")
      .def_readonly("weight", &QuantizedMatrix::weight)
      .def_readonly("scales", &QuantizedMatrix::scales)
      .def_readonly("left", &QuantizedMatrix::left)
      .def_readonly("right", &QuantizedMatrix::right)
      .def_readonly("clip", &QuantizedMatrix::clip)
      .def_property_readonly("deflates", &QuantizedMatrix::deflates)
      .def("__call__", [](const QuantizedMatrix& matrix, py::handle inputs) {
        return matrix(py::module_::import("abrupt._arrays").attr("as_tensor")(inputs, "inputs").cast<at::Tensor>());
      });
}

}  // namespace abrupt::python
