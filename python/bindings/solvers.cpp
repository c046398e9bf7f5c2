#include "abrupt/solvers/robust_regression.hpp"
#include "abrupt/solvers/transport.hpp"
#include "follower.hpp"
#include "solvers/calibration.hpp"

namespace abrupt::python {
namespace {

using Optional = std::optional<at::Tensor>;
using CloudParts = std::tuple<at::Tensor, Optional, Optional>;
using FitParts = std::tuple<at::Tensor, double, double, double, std::optional<double>>;

at::Tensor or_undefined(const Optional& tensor) { return tensor.value_or(at::Tensor()); }

RegressionOptions regression_options(const Json& given, const Optional& metric) {
  RegressionOptions options = {.metric = or_undefined(metric)};
  Fields fields(given);
  fields.choose("attack", options.attack, {"l2", "linf", "mahalanobis"});
  fields.read("radius", options.radius);
  fields.choose("method", options.method, {"two_stage", "early_stopping", "gd_plus"});
  fields.read("seed", options.seed);
  return options;
}

FitParts parts_of(const RobustFit& fit) {
  return {fit.weights, fit.intercept, fit.risk, fit.adversarial_risk, fit.steps};
}

FitParts regress_tensors(const at::Tensor& features, const at::Tensor& targets, const Optional& metric,
                         const Json& given) {
  return parts_of(regress(features, targets, regression_options(given, metric)));
}

std::vector<FitParts> trade_off_of(const at::Tensor& features, const at::Tensor& targets, const Optional& metric,
                                   const Json& given, int64_t count) {
  std::vector<FitParts> fits;
  std::ranges::transform(trade_off(features, targets, regression_options(given, metric), count),
                         std::back_inserter(fits), parts_of);
  return fits;
}

Cloud cloud_of(const CloudParts& parts) {
  return {std::get<0>(parts), or_undefined(std::get<1>(parts)), or_undefined(std::get<2>(parts))};
}

auto low_rank_of(const CloudParts& source, const CloudParts& target,
                 const std::optional<std::array<at::Tensor, 3>>& start, const Json& given, py::handle progress) {
  LowRankOptions options;
  Fields fields(given);
  fields.read("rank", options.rank);
  fields.read("alpha", options.alpha);
  if (!fields.peek("source_penalty").is_null()) fields.read("source_penalty", options.source_penalty);
  if (!fields.peek("target_penalty").is_null()) fields.read("target_penalty", options.target_penalty);
  fields.read("steps", options.steps);
  fields.read("tolerance", options.tolerance);
  fields.read("step_size", options.step_size);
  fields.read("inner_tolerance", options.inner_tolerance);
  fields.read("normalize", options.normalize);
  fields.read("restarts", options.restarts);
  fields.read("seed", options.seed);
  if (start) options.start = {(*start)[0], (*start)[1], (*start)[2]};
  Follower follower(progress);
  options.should_stop = follower.should_stop();
  const auto [plan, cost, distortion, objective, mass, steps, converged] =
      low_rank_transport(cloud_of(source), cloud_of(target), options);
  return std::tuple(plan.source, plan.target, plan.masses, cost, distortion, objective, mass, steps, converged);
}

/// Without a `target`, `source` is the matrix of costs.
auto bottleneck_of(const at::Tensor& source, const Optional& target, const Optional& source_weights,
                   const Optional& target_weights) {
  const at::Tensor a = or_undefined(source_weights), b = or_undefined(target_weights);
  const auto [cost, sources, targets, masses] =
      target ? bottleneck_transport(Cloud{source, a}, Cloud{*target, b}) : bottleneck_transport(source, a, b);
  return std::tuple(cost, sources, targets, masses);
}

QuantizedMatrix quantize_tensor(const at::Tensor& weight, const at::Tensor& inputs, const Json& given) {
  QuantizationOptions options;
  Fields fields(given);
  solvers::read_quantization(fields, options);
  return quantize_matrix(weight, inputs, options);
}

}  // namespace

void bind_solvers(py::module_& module) {
  module.def("regress", regress_tensors, WithoutGil());
  module.def("trade_off", trade_off_of, WithoutGil());
  module.def("low_rank_transport", low_rank_of, WithoutGil());
  module.def("bottleneck_transport", bottleneck_of, WithoutGil());
  module.def("quantize_matrix", quantize_tensor, WithoutGil());
  py::class_<QuantizedMatrix>(module, "QuantizedMatrix")
      .def_readonly("weight", &QuantizedMatrix::weight)
      .def_readonly("scales", &QuantizedMatrix::scales)
      .def_readonly("left", &QuantizedMatrix::left)
      .def_readonly("right", &QuantizedMatrix::right)
      .def_readonly("clip", &QuantizedMatrix::clip)
      .def("__call__", [](const QuantizedMatrix& matrix, py::handle inputs) {
        return matrix(py::module_::import("abrupt._arrays").attr("as_tensor")(inputs, "inputs").cast<at::Tensor>());
      });
}

}  // namespace abrupt::python
