#pragma once

#include <ATen/core/Tensor.h>

#include <array>

namespace abrupt::solvers {

/// One tensor for the source and one for the target.
using Sides = std::array<at::Tensor, 2>;

/// A low-rank plan, or a gradient with respect to one. The points are the last axis, along which memory runs.
struct Factors {
  Sides sides;        ///< [rank, point]
  at::Tensor masses;  ///< [rank]
};

/// Squared distances from a cloud to itself or to another, as `left`ᵀ `right`. Each is [coordinates + 2, point].
struct SquaredDistances {
  SquaredDistances() = default;
  SquaredDistances(const at::Tensor& from, const at::Tensor& to);

  at::Tensor left, right;
};

/// The transport's objective without its penalties. It forms nothing of the size of the plan.
class TransportCost {
 public:
  struct Terms {
    double linear = 0;      ///< ⟨C, P⟩
    double distortion = 0;  ///< Gromov-Wasserstein's
    double total = 0;
    Factors gradient;
  };

  /// Both pairs are [point, coordinate], and centred: `points` together or each alone, `structures` each alone.
  TransportCost(const Sides& points, const Sides& structures, double alpha);

  Terms operator()(const Factors& plan) const;

 private:
  double alpha_;
  SquaredDistances between_;
  std::array<SquaredDistances, 2> within_;
};

}  // namespace abrupt::solvers
