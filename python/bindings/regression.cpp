#include "abrupt/solvers/robust_regression.hpp"
#include "bindings.hpp"

namespace abrupt::python {
namespace {

using FitParts = std::tuple<at::Tensor, double, double, double, std::optional<double>>;

RegressionOptions regression_options(const Json& given, const OptionalTensor& metric) {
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

FitParts regress_tensors(const at::Tensor& features, const at::Tensor& targets, const OptionalTensor& metric,
                         const Json& given) {
  return parts_of(regress(features, targets, regression_options(given, metric)));
}

std::vector<FitParts> trade_off_of(const at::Tensor& features, const at::Tensor& targets, const OptionalTensor& metric,
                                   const Json& given, int64_t count) {
  std::vector<FitParts> fits;
  std::ranges::transform(trade_off(features, targets, regression_options(given, metric), count),
                         std::back_inserter(fits), parts_of);
  return fits;
}

}  // namespace

void bind_regression(py::module_& module) {
  module.def("regress", regress_tensors, WithoutGil());
  module.def("trade_off", trade_off_of, WithoutGil());
}

}  // namespace abrupt::python
