#include "methods/transport/dykstra.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>

#include <cmath>

namespace abrupt::solvers {

Dykstra::Dykstra(Sides weights, std::array<double, 2> penalties, int64_t rank)
    : weights_(std::move(weights)),
      penalties_(penalties),
      point_scalings_{at::ones_like(weights_[0]), at::ones_like(weights_[1])},
      component_scalings_(weights_[0].new_ones({2, rank})) {}

Dykstra::Pair Dykstra::demands(double step_size) const {
  const auto of = [&](int side) {
    const at::Tensor tilt = point_scalings_[side].log().mul_(-1 / (step_size * penalties_[side]));
    const auto largest = tilt.max().item<double>();
    return largest + std::log(tilt.sub_(largest).exp_().dot(weights_[side]).item<double>());
  };
  return {of(0), of(1)};
}

Dykstra::Pair Dykstra::shifts(const at::Tensor& masses, const Pair& strengths, const Pair& demands) const {
  const auto [c1, c2] = strengths;
  const double total = std::log((masses / component_scalings_.prod(0)).sum().item<double>());
  const double e1 = demands[0] - total, e2 = demands[1] - total;
  return {c1 * (e1 - c2 * e2) / (1 - c1 * c2), c2 * (e2 - c1 * e1) / (1 - c1 * c2)};
}

void Dykstra::project(Factors& factors, double step_size, double tolerance, int64_t most_iterations) {
  auto& [kernels, masses] = factors;
  const Pair strengths = {1 / (1 + 1 / (step_size * penalties_[0])), 1 / (1 + 1 / (step_size * penalties_[1]))};
  const bool translates = strengths[0] * strengths[1] < 1 - 1e-3;  // nearer to 1, the shifts would magnify rounding
  Pair asked = translates ? demands(step_size) : Pair();
  at::Tensor shared;
  for (int64_t iteration = 0; iteration < most_iterations; ++iteration) {
    const Pair before = translates ? shifts(masses, strengths, asked) : Pair();
    Sides sums;
    for (const int side : {0, 1}) {
      at::Tensor& scaling = point_scalings_[side] = weights_[side] / kernels[side].t().mv(component_scalings_[side]);
      if (const double c = strengths[side]; c < 1) scaling.log_().mul_(c).sub_((1 - c) * before[side]).exp_();
      sums[side] = kernels[side].mv(scaling);
    }
    if (translates) asked = demands(step_size);
    const Pair after = translates ? shifts(masses, strengths, asked) : Pair();
    const at::Tensor both = at::stack(sums);
    shared = ((both.log().sum(0) + masses.log() + (after[0] + after[1])) / 3).exp();
    const at::Tensor last = std::exchange(component_scalings_, shared / both);
    if (!((component_scalings_ / last).log().abs().max().item<double>() > tolerance)) break;
  }
  for (const int side : {0, 1}) kernels[side].mul_(point_scalings_[side]).mul_(component_scalings_[side].unsqueeze(1));
  masses = shared;
}

void Dykstra::round_to_marginals(Factors& plan) const {
  for (const int side : {0, 1}) {
    if (!std::isinf(penalties_[side])) continue;
    const at::Tensor &factor = plan.sides[side], &weights = weights_[side];
    const at::Tensor scale = weights.sum() / plan.masses.sum();
    for (const at::Tensor& part : {plan.sides[0], plan.sides[1], plan.masses}) part.mul_(scale);
    factor.mul_((weights / factor.sum(0)).clamp_max(1));
    const at::Tensor lacking = (plan.masses - factor.sum(1)).clamp_min(0);
    factor.addr_(lacking / lacking.sum().clamp_min(1e-30), (weights - factor.sum(0)).clamp_min(0));
  }
}

double Dykstra::penalty(const Factors& plan) const {
  double sum = 0;
  for (const int side : {0, 1}) {
    if (std::isinf(penalties_[side])) continue;
    const at::Tensor marginal = plan.sides[side].sum(0), &weights = weights_[side];
    sum += penalties_[side] * (marginal.xlogy(marginal / weights) - marginal + weights).sum().item<double>();
  }
  return sum;
}

}  // namespace abrupt::solvers
