#include "abrupt/solvers/transport.hpp"
#include "follower.hpp"

namespace abrupt::python {
namespace {

using CloudParts = std::tuple<at::Tensor, OptionalTensor, OptionalTensor>;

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
auto bottleneck_of(const at::Tensor& source, const OptionalTensor& target, const OptionalTensor& source_weights,
                   const OptionalTensor& target_weights) {
  const at::Tensor a = or_undefined(source_weights), b = or_undefined(target_weights);
  const auto [cost, sources, targets, masses] =
      target ? bottleneck_transport(Cloud{source, a}, Cloud{*target, b}) : bottleneck_transport(source, a, b);
  return std::tuple(cost, sources, targets, masses);
}

}  // namespace

void bind_transport(py::module_& module) {
  module.def("low_rank_transport", low_rank_of, WithoutGil());
  module.def("bottleneck_transport", bottleneck_of, WithoutGil());
}

}  // namespace abrupt::python
