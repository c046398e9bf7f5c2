#include <ATen/TensorOperators.h>

#include <algorithm>
#include <cmath>

#include "abrupt/core/error.hpp"
#include "abrupt/solvers/transport.hpp"
#include "core/fp32_scope.hpp"
#include "methods/transport/dykstra.hpp"
#include "methods/transport/problem.hpp"

namespace abrupt {
namespace {

using solvers::Factors;
using solvers::TransportProblem;

void check_transport_options(const LowRankOptions& options) {
  const auto require = [](bool holds, const char* name, auto value, const char* range) {
    if (!holds) throw InputError(name, " is ", value, ", but must be ", range);
  };
  require(options.rank >= 1 && options.rank <= 1000, "rank", options.rank, "from 1 to 1000");
  require(options.alpha >= 0 && options.alpha <= 1, "alpha", options.alpha, "from 0 to 1");
  require(options.source_penalty > 0, "the source's penalty", options.source_penalty, "above 0");
  require(options.target_penalty > 0, "the target's penalty", options.target_penalty, "above 0");
  require(options.steps >= 1, "steps", options.steps, "1 or more");
  require(options.restarts >= 1, "restarts", options.restarts, "1 or more");
  require(options.step_size > 0, "step_size", options.step_size, "above 0");
}

/// With `by_mass`, a point counts less once it has next to no mass, so that a dropped outlier does not slow the rest.
double largest_entry(const Factors& gradient, const Factors& plan, bool by_mass) {
  auto largest = gradient.masses.abs().max().item<double>();
  for (const int side : {0, 1}) {
    at::Tensor entries = gradient.sides[side];
    if (by_mass) {
      const at::Tensor marginal = plan.sides[side].sum(0);
      entries = entries * (1000 * marginal / marginal.mean()).clamp_max(1);
    }
    const auto [least, most] = entries.aminmax();
    largest = std::max({largest, -least.item<double>(), most.item<double>()});
  }
  return std::max(largest, 1e-30);
}

LowRankSummary mirror_descent(Factors plan, const TransportProblem& problem, const solvers::TransportCost& cost,
                              const LowRankOptions& options) {
  constexpr double largest_exponent = 30;
  const bool is_double = plan.masses.scalar_type() == at::kDouble;
  const double precision = is_double ? 1e-12 : 2e-6, least = is_double ? 1e-150 : 1e-25;  // denormals are slow
  solvers::Dykstra dykstra(problem.weights, {options.source_penalty, options.target_penalty}, options.rank);
  LowRankSummary summary;
  double unit = 1, before = NAN;
  for (bool is_last = false; !is_last;) {
    const auto [linear, distortion, total, gradient] = cost(plan);
    if (!std::isfinite(total))
      throw InputError("the costs have overflowed; scale the points down, or give them in fp64");
    const double largest = largest_entry(gradient, plan, options.normalize && !problem.is_even);
    if (summary.steps == 0 && options.normalize) unit = largest;
    const double step_size = std::min(options.step_size * unit / largest, largest_exponent) / largest;
    if (summary.steps % 10 == 0 && options.tolerance > 0) {
      const double now = total + dykstra.penalty(plan), mean = std::abs(now) / problem.weights[0].sum().item<double>();
      // Where a far point keeps the steps small, a small change proves little.
      const double allowed = options.tolerance * std::abs(now) * std::min(10 * step_size * mean, 1.0);
      summary.converged = std::abs(now - before) <= allowed || (summary.steps > 0 && mean <= precision * largest);
      before = now;
    }
    const auto descend = [&](const at::Tensor& factor, const at::Tensor& slope) {
      factor.mul_(slope.mul_(-step_size).clamp_max_(largest_exponent).exp_()).clamp_min_(least);
    };
    for (const int side : {0, 1}) descend(plan.sides[side], gradient.sides[side]);
    descend(plan.masses, gradient.masses);
    is_last = ++summary.steps == options.steps || summary.converged || (options.should_stop && options.should_stop());
    const double tolerance = std::max(options.inner_tolerance / (is_last ? 100 : 1), precision);
    dykstra.project(plan, step_size, tolerance, 1000);
  }

  dykstra.round_to_marginals(plan);
  const auto terms = cost(plan);
  const double mass = summary.mass = plan.masses.sum().item<double>();
  if (options.alpha > 0) summary.cost = std::max(terms.linear / mass, 0.0) + problem.offset;
  if (options.alpha < 1) summary.distortion = std::max(terms.distortion / (mass * mass), 0.0);
  const double offset_share = options.alpha < 1 ? options.alpha * mass * mass : mass;
  summary.objective = terms.total + offset_share * problem.offset + dykstra.penalty(plan);
  summary.plan = {plan.sides[0].t(), plan.sides[1].t(), plan.masses};
  return summary;
}

}  // namespace

LowRankSummary low_rank_transport(const Cloud& source, const Cloud& target, const LowRankOptions& options) {
  check_transport_options(options);
  const Fp32Scope exact_products;
  const TransportProblem problem(source, target, options);
  const solvers::TransportCost cost(problem.points, problem.structures, options.alpha);
  LowRankSummary best;
  for (int64_t restart = 0; restart < options.restarts; ++restart) {
    Factors start = restart == 0 && options.start ? given_start(*options.start, problem, options.rank)
                                                  : clustered_start(problem, options, restart);
    LowRankSummary found = mirror_descent(std::move(start), problem, cost, options);
    if (restart == 0 || found.objective < best.objective) best = std::move(found);
    if (options.should_stop && options.should_stop()) break;
  }
  return best;
}

}  // namespace abrupt
