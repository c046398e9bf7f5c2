#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cdist.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/randperm.h>

#include <algorithm>
#include <cmath>

#include "abrupt/solvers/transport.hpp"
#include "solvers/arguments.hpp"
#include "solvers/clusters.hpp"
#include "solvers/derivatives.hpp"
#include "solvers/dykstra.hpp"

namespace abrupt {
namespace {

using solvers::Factors;
using solvers::Sides;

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

/// Two clouds as the descent takes them.
struct TransportProblem {
  TransportProblem(const Cloud& source, const Cloud& target, const LowRankOptions& options) {
    const at::Tensor x = solvers::checked(source.points, 2, "the source's points");
    const auto type = x.options().dtype(x.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
    points = {x.to(type), solvers::checked(target.points, 2, "the target's points").to(type)};
    Sides means;
    for (const int side : {0, 1}) {
      const Cloud& cloud = side == 0 ? source : target;
      const int64_t count = points[side].size(0);
      const at::Tensor given = solvers::checked_weights(cloud.weights, count, points[side]);
      weights[side] = cloud.weights.defined() ? given.clamp_min(1e-20 * given.max()) : given / count;
      const auto mean = [&](const at::Tensor& of) { return weights[side].matmul(of) / weights[side].sum(); };
      means[side] = mean(points[side]);
      if (options.alpha == 1) continue;
      const at::Tensor own =
          cloud.structure.defined() ? solvers::checked(cloud.structure, 2, "the structure").to(type) : points[side];
      if (own.size(0) != count) throw InputError("the structure has ", own.size(0), " rows for ", count, " points");
      structures[side] = own - mean(own);
    }

    const bool balanced = std::isinf(options.source_penalty) && std::isinf(options.target_penalty);
    if (balanced) {
      const auto sent = weights[0].sum().item<double>(), received = weights[1].sum().item<double>();
      if (std::abs(sent - received) > 1e-4 * sent) {
        throw InputError("the weights sum to ", sent, " and ", received, "; make those equal, or give a penalty");
      }
      weights[1] *= sent / received;
    }
    if (options.alpha == 0) return;
    if (points[0].size(1) != points[1].size(1)) {
      throw InputError("the source has ", points[0].size(1), " coordinates, but the target has ", points[1].size(1),
                       "; only Gromov-Wasserstein, at alpha 0, compares those");
    }
    if (!balanced || !options.normalize) means[1] = means[0];
    offset = (means[0] - means[1]).square().sum().item<double>();
    points = {points[0] - means[0], points[1] - means[1]};
  }

  Sides points, structures, weights;
  double offset = 0;  ///< what centring each cloud has taken from the cost of every plan
};

/// Each component begins as a soft cluster of both clouds, laid over each other. From noise alone, a large problem
/// would have to leave a saddle, and one with distinct groups would end with some of them merged.
Factors clustered_start(const TransportProblem& problem, const LowRankOptions& options, int64_t restart) {
  constexpr int tries = 4;
  const at::Generator generator = solvers::generator_of(options.seed, "transport/start", restart);
  Sides overlaid, samples;
  for (const int side : {0, 1}) {
    // Clouds in different spaces share only the distance from their centres.
    const at::Tensor own = options.alpha > 0 ? problem.points[side] : problem.structures[side].norm(2, {1}, true);
    const at::Tensor apart = own - own.mean(0);
    overlaid[side] = apart / apart.square().mean().sqrt().clamp_min(1e-30);
    const at::Tensor chosen = at::randperm(own.size(0), generator).slice(0, 0, 512 + 4 * options.rank);
    samples[side] = overlaid[side].index_select(0, chosen.to(own.device())).to(at::kCPU, at::kDouble);
  }
  const at::Tensor sample = at::cat(samples);
  at::Tensor centres;
  double spread = INFINITY;
  for (int attempt = 0; attempt < tries; ++attempt) {
    const at::Tensor found = solvers::k_means(sample, options.rank, generator);
    const auto within = at::cdist(sample, found).amin(1).square().mean().item<double>();
    if (attempt == 0 || within < spread) std::tie(centres, spread) = std::tie(found, within);
  }

  Factors start;
  for (const int side : {0, 1}) {
    const at::Tensor squares = at::cdist(centres.to(overlaid[side].options()), overlaid[side]).square_();
    const at::Tensor logits = squares.sub_(squares.amin(0)).div_(-spread - 1e-6).clamp_min_(-10);
    logits.add_(at::randn(logits.sizes(), generator, at::kFloat).to(logits.options()), 0.1);
    start.sides[side] = logits.softmax(0).mul_(problem.weights[side]);
  }
  start.masses = (start.sides[0].sum(1) + start.sides[1].sum(1)) / 2;
  return start;
}

Factors given_start(const LowRankPlan& plan, const TransportProblem& problem, int64_t rank) {
  const auto taken = [&](const at::Tensor& factor, const std::vector<int64_t>& shape) {
    const at::Tensor values = solvers::checked(factor, std::ssize(shape), "the start");
    if (values.sizes() != shape || values.min().item<double>() < 0)
      throw InputError("the start needs a positive factor of shape ", at::IntArrayRef(shape), ", but has ",
                       values.sizes());
    return values.to(problem.weights[0].options()).t().clone(at::MemoryFormat::Contiguous);
  };
  return {
      {taken(plan.source, {problem.weights[0].size(0), rank}), taken(plan.target, {problem.weights[1].size(0), rank})},
      taken(plan.masses, {rank})};
}

double largest_entry(const Factors& gradient) {
  double largest = 0;
  for (const at::Tensor& part : {gradient.sides[0], gradient.sides[1], gradient.masses}) {
    const auto [least, most] = part.aminmax();
    largest = std::max({largest, -least.item<double>(), most.item<double>()});
  }
  return largest;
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
    if (summary.steps % 10 == 0) {
      const double now = total + dykstra.penalty(plan);
      summary.converged = std::abs(now - before) <= options.tolerance * std::abs(now) + precision * unit;
      summary.converged &= options.tolerance > 0;
      before = now;
    }
    const double largest = std::max(largest_entry(gradient), 1e-30);
    if (summary.steps == 0 && options.normalize) unit = largest;
    const double step_size = std::min(options.step_size * unit / largest, largest_exponent) / largest;
    const auto descend = [&](const at::Tensor& factor, const at::Tensor& slope) {
      factor.mul_(slope.mul_(-step_size).exp_()).clamp_min_(least);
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
