#pragma once

#include "methods/transport/cost.hpp"

namespace abrupt::solvers {

/// The proximal step of low-rank transport: scales the rows and columns of positive factors until they are a plan.
/// Successive steps need nearly the same scalings, so each call goes on from those of the last.
class Dykstra {
 public:
  /// `penalties` may be infinite.
  Dykstra(Sides weights, std::array<double, 2> penalties, int64_t rank);

  /// In place. Stops once no logarithm of a component's scaling moves by more than `tolerance`.
  void project(Factors& factors, double step_size, double tolerance, int64_t most_iterations);

  /// Moves the little mass that `project` leaves misplaced, so that a marginal that is to be kept is kept exactly.
  void round_to_marginals(Factors& plan) const;

  /// What the plan's marginals cost.
  double penalty(const Factors& plan) const;

 private:
  using Pair = std::array<double, 2>;

  /// The translations of the two sides' potentials that are best for the dual, which saves iterations.
  Pair shifts(const at::Tensor& masses, const Pair& strengths, const Pair& demands) const;
  /// For each side, the logarithm of the mass that its potentials ask for.
  Pair demands(double step_size) const;

  Sides weights_;
  Pair penalties_;
  Sides point_scalings_;
  at::Tensor component_scalings_;  // [side, rank]
};

}  // namespace abrupt::solvers
