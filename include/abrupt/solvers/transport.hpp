#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>

/// Optimal transport between two clouds of points. docs/transport.md gives the methods.
namespace abrupt {

struct Cloud {
  at::Tensor points;     ///< [point, coordinate]
  at::Tensor weights{};  ///< [point]; undefined: equal ones that sum to 1
  /// Other coordinates of the same points, in which Gromov-Wasserstein measures distances within the cloud.
  at::Tensor structure{};
};

/// The plan `source` diag(1 / `masses`) `target`ᵀ, which is never formed.
struct LowRankPlan {
  at::Tensor source;  ///< [source point, rank]
  at::Tensor target;  ///< [target point, rank]
  at::Tensor masses;  ///< [rank], what the columns of both sum to
};

struct LowRankOptions {
  int64_t rank = 10;
  /// The share of the squared distance between the clouds in the objective, beside Gromov-Wasserstein's distortion.
  /// At 0 the clouds may have different coordinates.
  double alpha = 1;
  /// What a unit of KL between the plan's marginal and the cloud's weights costs. Infinity keeps the weights exactly.
  double source_penalty = std::numeric_limits<double>::infinity();
  double target_penalty = std::numeric_limits<double>::infinity();
  int64_t steps = 2000;     ///< at most
  double tolerance = 1e-4;  ///< it stops once ten steps change the objective by less than this share
  double step_size = 10;
  double inner_tolerance = 1e-3;  ///< of the logarithms of Dykstra's scalings
  bool normalize = true;          ///< makes the steps the same in any units, and for balanced clouds at any offset
  int64_t restarts = 1;           ///< the best of this many starts is kept
  uint64_t seed = 0;
  std::optional<LowRankPlan> start{};
  std::function<bool()> should_stop{};  ///< asked at each step; true returns the plan so far
};

struct LowRankSummary {
  LowRankPlan plan;
  std::optional<double> cost{};        ///< the mean squared distance that mass moves, unless `alpha` is 0
  std::optional<double> distortion{};  ///< the mean squared change of a pair's squared distance, unless `alpha` is 1
  double objective = 0;                ///< with the penalties
  double mass = 0;
  int64_t steps = 0;
  bool converged = false;
};

/// Takes time and memory linear in the points, on their device, in fp64 if they are in that and else in fp32.
LowRankSummary low_rank_transport(const Cloud& source, const Cloud& target, const LowRankOptions& options = {});

/// A sparse plan: `masses`[k] goes from point `sources`[k] to point `targets`[k]. It is sorted by source.
struct BottleneckSummary {
  double cost = 0;  ///< the largest that carries mass
  at::Tensor sources, targets, masses;
};

/// The most pairs of points that `bottleneck_transport` takes: 32,768 × 32,768, whose costs fill 8.6 GB.
inline constexpr int64_t bottleneck_pair_limit = int64_t{1} << 30;

/// ∞-transport: the plan whose largest cost is least, exactly. Each side's weights are scaled to sum to 1. With equal
/// weights and a square matrix of `costs`, `targets` is a permutation.
BottleneckSummary bottleneck_transport(const at::Tensor& costs, const at::Tensor& source_weights = {},
                                       const at::Tensor& target_weights = {});

/// The same for Euclidean distances.
BottleneckSummary bottleneck_transport(const Cloud& source, const Cloud& target);

}  // namespace abrupt
