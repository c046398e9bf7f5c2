#include "methods/transport/problem.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cdist.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/randperm.h>

#include <cmath>

#include "solvers/arguments.hpp"
#include "solvers/clusters.hpp"
#include "solvers/derivatives.hpp"

namespace abrupt::solvers {
namespace {

/// With mean 0 and mean square 1, after outliers are drawn in. `sample` is some of the points.
at::Tensor standardized_cloud(const at::Tensor& points, const at::Tensor& sample) {
  const at::Tensor middle = std::get<0>(sample.median(0)), reach = 10 * (sample - middle).norm(2, {1}).quantile(0.95);
  at::Tensor apart = points - middle;
  apart *= (reach / apart.norm(2, {1}, true).clamp_min(1e-30)).clamp_max(1);
  apart -= apart.mean(0);
  return apart / apart.square().mean().sqrt().clamp_min(1e-30);
}

}  // namespace

TransportProblem::TransportProblem(const Cloud& source, const Cloud& target, const LowRankOptions& options) {
  const at::Tensor x = checked(source.points, 2, "the source's points");
  const auto type = x.options().dtype(x.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
  points = {x.to(type), checked(target.points, 2, "the target's points").to(type)};
  Sides means;
  for (const int side : {0, 1}) {
    const Cloud& cloud = side == 0 ? source : target;
    const int64_t count = points[side].size(0);
    const at::Tensor given = checked_weights(cloud.weights, count, points[side]);
    weights[side] = cloud.weights.defined() ? given.clamp_min(1e-20 * given.max()) : given / count;
    const auto mean = [&](const at::Tensor& of) { return weights[side].matmul(of) / weights[side].sum(); };
    means[side] = mean(points[side]);
    if (options.alpha == 1) continue;
    const at::Tensor own =
        cloud.structure.defined() ? checked(cloud.structure, 2, "the structure").to(type) : points[side];
    if (own.size(0) != count) throw InputError("the structure has ", own.size(0), " rows for ", count, " points");
    structures[side] = own - mean(own);
  }

  const bool balanced = std::isinf(options.source_penalty) && std::isinf(options.target_penalty);
  is_even = balanced && !source.weights.defined() && !target.weights.defined();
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

Factors clustered_start(const TransportProblem& problem, const LowRankOptions& options, int64_t restart) {
  constexpr int tries = 4;
  const at::Generator generator = generator_of(options.seed, "transport/start", restart);
  Sides overlaid, samples;
  for (const int side : {0, 1}) {
    // Clouds in different spaces share only the distance from their centres.
    const at::Tensor own = options.alpha > 0 ? problem.points[side] : problem.structures[side].norm(2, {1}, true);
    const at::Tensor chosen = at::randperm(own.size(0), generator).slice(0, 0, 512 + 4 * options.rank).to(own.device());
    overlaid[side] = standardized_cloud(own, own.index_select(0, chosen));
    samples[side] = overlaid[side].index_select(0, chosen).to(at::kCPU, at::kDouble);
  }
  const at::Tensor sample = at::cat(samples);
  at::Tensor centres;
  double spread = INFINITY;
  for (int attempt = 0; attempt < tries; ++attempt) {
    const at::Tensor found = k_means(sample, options.rank, generator);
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
    const at::Tensor values = checked(factor, std::ssize(shape), "the start");
    if (values.sizes() != shape || values.min().item<double>() < 0)
      throw InputError("the start needs a positive factor of shape ", at::IntArrayRef(shape), ", but has ",
                       values.sizes());
    return values.to(problem.weights[0].options()).t().clone(at::MemoryFormat::Contiguous);
  };
  return {
      {taken(plan.source, {problem.weights[0].size(0), rank}), taken(plan.target, {problem.weights[1].size(0), rank})},
      taken(plan.masses, {rank})};
}

}  // namespace abrupt::solvers
