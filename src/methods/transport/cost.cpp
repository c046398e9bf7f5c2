#include "methods/transport/cost.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>

namespace abrupt::solvers {

SquaredDistances::SquaredDistances(const at::Tensor& from, const at::Tensor& to) {
  const at::Tensor x = from.square().sum(1).unsqueeze(0), y = to.square().sum(1).unsqueeze(0);
  left = at::cat({x, at::ones_like(x), -2 * from.t()});
  right = at::cat({at::ones_like(y), y, to.t()});
}

TransportCost::TransportCost(const Sides& points, const Sides& structures, double alpha) : alpha_(alpha) {
  if (alpha > 0) between_ = {points[0], points[1]};
  if (alpha < 1) within_ = {{{structures[0], structures[0]}, {structures[1], structures[1]}}};
}

TransportCost::Terms TransportCost::operator()(const Factors& plan) const {
  const auto& [sides, masses] = plan;
  const at::Tensor column = masses.unsqueeze(1);
  // Each component's mean of a factor of the distances, [rank, coordinates + 2].
  const auto means = [&](int side, const at::Tensor& factor) { return sides[side].mm(factor.t()) / column; };
  Terms terms;
  Factors& gradient = terms.gradient;

  if (alpha_ > 0) {
    const at::Tensor source = means(0, between_.left), target = means(1, between_.right);
    const at::Tensor each = (source * target).sum(1);  // the mean cost within each component
    const double factor = alpha_ < 1 ? alpha_ * masses.sum().item<double>() : 1;
    terms.linear = each.dot(masses).item<double>();
    terms.total = factor * terms.linear;
    gradient = {{(factor * target).mm(between_.left), (factor * source).mm(between_.right)}, -factor * each};
    if (alpha_ == 1) return terms;
    gradient.masses += alpha_ * terms.linear;
  }

  const Sides component_means = {means(0, within_[0].right), means(1, within_[1].right)};
  // The mean squared distance between each two components, [rank, rank].
  const Sides apart = {means(0, within_[0].left).mm(component_means[0].t()),
                       means(1, within_[1].left).mm(component_means[1].t())};
  const at::Tensor agreement = (apart[0] * apart[1]).mv(masses);
  const double share = 1 - alpha_;
  const auto add = [&](at::Tensor& sum, const at::Tensor& term) { sum = sum.defined() ? sum.add_(term) : term; };
  terms.distortion = -2 * agreement.dot(masses).item<double>();
  add(gradient.masses, 4 * share * agreement);
  for (const int side : {0, 1}) {
    const auto& [left, right] = within_[side];
    const at::Tensor marginal = sides[side].sum(0);
    const at::Tensor fourth_powers = (right * marginal).mm(right.t()).mm(left).mul_(left).sum(0);  // (A∘A) marginal
    terms.distortion += fourth_powers.dot(marginal).item<double>();
    const at::Tensor pull = (apart[1 - side] * masses).mm(component_means[side]);
    add(gradient.sides[side], fourth_powers.addmm(pull, left, 2 * share, -4 * share));
  }
  terms.total += share * terms.distortion;
  return terms;
}

}  // namespace abrupt::solvers
