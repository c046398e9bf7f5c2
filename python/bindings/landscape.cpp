#include "abrupt/solvers/landscape.hpp"

#include "bindings.hpp"

namespace abrupt::python {
namespace {

using Parameters = std::vector<at::Tensor>;

BatchLoss batch_loss(py::handle loss) {
  return [loss](int64_t batch) {
    const py::gil_scoped_acquire gil;
    return loss(batch).cast<at::Tensor>();
  };
}

SgldOptions sgld_options(const Json& given) {
  SgldOptions options;
  Fields fields(given);
  fields.read("step_size", options.step_size);
  fields.read("nbeta", options.nbeta);
  fields.read("localization", options.localization);
  fields.read("chains", options.chains);
  fields.read("draws", options.draws);
  fields.read("seed", options.seed);
  return options;
}

Json curvature_of(py::handle loss, const Parameters& parameters, const Json& given) {
  CurvatureOptions options;
  Fields fields(given);
  fields.read("steps", options.steps);
  fields.read("tolerance", options.tolerance);
  fields.read("trace_probes", options.trace_probes);
  fields.read("density_probes", options.density_probes);
  fields.read("density_steps", options.density_steps);
  fields.read("bottom", options.bottom);
  fields.read("seed", options.seed);
  return curvature([&] { return batch_loss(loss)(0); }, parameters, options);
}

template <auto Sampler>
Json sampled(py::handle loss, const Parameters& parameters, const Json& given) {
  return Sampler(batch_loss(loss), parameters, sgld_options(given));
}

Json noise_of(py::handle loss, const Parameters& parameters, int64_t batch_size, int64_t batches) {
  return gradient_noise(batch_loss(loss), parameters, batch_size, batches);
}

}  // namespace

void bind_landscape(py::module_& module) {
  module.def("curvature", curvature_of, WithoutGil());
  module.def("learning_coefficient", sampled<learning_coefficient>, WithoutGil());
  module.def("calibrate_sgld", sampled<calibrate_sgld>, WithoutGil());
  module.def("gradient_noise", noise_of, WithoutGil());
}

}  // namespace abrupt::python
