#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/full.h>
#include <c10/util/ScopeExit.h>

#include <cmath>
#include <span>

#include "abrupt/core/fields.hpp"
#include "abrupt/solvers/landscape.hpp"
#include "core/fp32_scope.hpp"
#include "solvers/derivatives.hpp"

namespace abrupt {
namespace {

void check_sgld(SgldOptions options) {
  Fields fields;
  fields.read("step_size", options.step_size, above(0));
  fields.read("nbeta", options.nbeta, above(0));
  fields.read("localization", options.localization, at_least(0));
  fields.read("chains", options.chains, between(2, 1e4));
  fields.read("draws", options.draws, between(4, 1e7));
}

/// [chain, draw]: how far each draw's loss lies above that of the centre on the same batch. A chain that diverges is
/// NaN from there on.
at::Tensor excess_losses(const BatchLoss& loss, const solvers::Tensors& parameters, const SgldOptions& options) {
  const at::NoGradGuard no_gradients;
  const at::Tensor centre = solvers::flat(parameters), offset = centre.clone();
  const at::Tensor noise = centre.new_empty(centre.sizes());
  const solvers::Tensors centres = solvers::shaped_like(parameters, centre);
  const solvers::Tensors offsets = solvers::shaped_like(parameters, offset);
  const auto go_back = [&] {
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i].copy_(centres[i]);
    offset.zero_();
  };
  const auto restore = c10::make_scope_exit(go_back);

  std::vector<double> at_centre(options.draws);
  for (int64_t draw = 0; draw < options.draws; ++draw) at_centre[draw] = loss(draw).sum().item<double>();
  at::Tensor excess = at::full({options.chains, options.draws}, NAN, at::kDouble);
  for (int64_t chain = 0; chain < options.chains; ++chain) {
    const at::Generator generator = solvers::generator_of(options.seed, "sgld", chain, noise.device());
    go_back();
    for (int64_t draw = 0; draw < options.draws; ++draw) {
      solvers::Tensors slopes;
      {
        const at::AutoGradMode with_gradients(true);
        const at::Tensor value = loss(draw);
        slopes = solvers::gradients(value, parameters);
        if (!std::isfinite(value.item<double>())) break;
        excess[chain][draw].fill_(value.item<double>() - at_centre[draw]);
      }
      offset.mul_(1 - options.step_size * options.localization / 2);
      offset.add_(noise.normal_(0, std::sqrt(options.step_size), generator));
      for (size_t i = 0; i < parameters.size(); ++i) {
        parameters[i].copy_(centres[i]).add_(offsets[i].sub_(slopes[i], options.step_size * options.nbeta / 2));
      }
    }
  }
  return excess;
}

Json finite_or_null(const at::Tensor& number) {
  return number.isfinite().item<bool>() ? Json(number.item<double>()) : Json();
}

}  // namespace

Json learning_coefficient(const BatchLoss& loss, const std::vector<at::Tensor>& parameters,
                          const SgldOptions& options) {
  check_sgld(options);
  solvers::check_parameters(parameters);
  const Fp32Scope exact_products;
  const at::Tensor traces = options.nbeta * excess_losses(loss, parameters, options);
  const at::Tensor kept = traces.slice(1, options.draws / 2), of_chains = kept.mean(1);
  const int64_t half = kept.size(1) / 2;
  Json result = {{"learning_coefficient", finite_or_null(of_chains.mean())},
                 {"learning_coefficient_se", finite_or_null(of_chains.std() / std::sqrt(options.chains))},
                 {"drift", finite_or_null(kept.slice(1, half).mean() - kept.slice(1, 0, half).mean())},
                 {"diverged", !of_chains.isfinite().all().item<bool>()},
                 {"negative", (of_chains < 0).any().item<bool>()},
                 {"step_size", options.step_size},
                 {"traces", Json::array()}};
  for (const at::Tensor& chain : traces.unbind()) {
    Json& values = result["traces"].emplace_back(Json::array());
    for (const double value : std::span(chain.const_data_ptr<double>(), chain.numel())) {
      values.push_back(std::isfinite(value) ? Json(value) : Json());
    }
  }
  return result;
}

Json calibrate_sgld(const BatchLoss& loss, const std::vector<at::Tensor>& parameters, const SgldOptions& options) {
  constexpr double agreement = 0.1;
  Json calibration = {{"step_size", nullptr}, {"confirmed", false}, {"trials", Json::array()}},
       last = {{"diverged", true}};
  double least_doubt = INFINITY;
  for (const double step_size : {3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6}) {
    SgldOptions trial = options;
    trial.step_size = step_size;
    const Json larger = std::exchange(last, learning_coefficient(loss, parameters, trial));
    last.erase("traces");
    calibration["trials"].push_back(last);
    if (larger["diverged"] || last["diverged"]) continue;
    const double estimate = last["learning_coefficient"];
    const double difference = std::abs(larger["learning_coefficient"].get<double>() / estimate - 1);
    // Chains whose steps are too small to go anywhere give mostly noise, which may agree by chance.
    const double errors =
        (larger["learning_coefficient_se"].get<double>() + last["learning_coefficient_se"].get<double>()) /
        std::abs(estimate);
    const double doubt = difference + errors;
    const bool confirmed = difference <= agreement && errors <= agreement;
    if (confirmed || doubt < least_doubt)
      calibration.update({{"step_size", larger["step_size"]}, {"confirmed", confirmed}});
    if (confirmed) break;
    least_doubt = std::min(least_doubt, doubt);
  }
  return calibration;
}

}  // namespace abrupt
