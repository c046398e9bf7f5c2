#pragma once

#include "abrupt/solvers/transport.hpp"
#include "methods/transport/cost.hpp"

namespace abrupt::solvers {

/// Two clouds as the descent takes them.
struct TransportProblem {
  TransportProblem(const Cloud& source, const Cloud& target, const LowRankOptions& options);

  Sides points, structures, weights;
  bool is_even = false;  ///< whether all points of a side keep equal masses
  double offset = 0;     ///< what centring each cloud has taken from the cost of every plan
};

/// Each component begins as a soft cluster of both clouds, laid over each other. From noise alone, a large problem
/// would have to leave a saddle, and one with distinct groups would end with some of them merged.
Factors clustered_start(const TransportProblem& problem, const LowRankOptions& options, int64_t restart);

/// Refuses a plan that does not fit the problem.
Factors given_start(const LowRankPlan& plan, const TransportProblem& problem, int64_t rank);

}  // namespace abrupt::solvers
