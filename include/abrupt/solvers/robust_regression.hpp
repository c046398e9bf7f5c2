#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

/// Linear regression against an attacker who moves each example's features. It computes in fp64 on the CPU.
/// docs/robust-regression.md gives the methods.
namespace abrupt {

/// The norm in which a perturbation is at most the radius.
enum class Attack { l2, linf, mahalanobis };

struct RegressionOptions {
  enum class Method { two_stage, early_stopping, gd_plus };

  Attack attack = Attack::l2;
  double radius = 0;
  Method method = Method::two_stage;
  /// B in the Mahalanobis norm √(δᵀBδ). Undefined: the inverse of the features' covariance.
  at::Tensor metric{};
  uint64_t seed = 0;  ///< of the fifth of the examples on which descent is stopped
};

/// The risks are means over the examples that were given.
struct RobustFit {
  at::Tensor weights;
  double intercept = 0;
  double risk = 0;                ///< of the squared error
  double adversarial_risk = 0;    ///< of the squared error under each example's worst perturbation
  std::optional<double> steps{};  ///< at which descent was stopped
};

/// `features` is [example, feature] and `targets` [example]. A constant feature gets the weight 0.
RobustFit regress(const at::Tensor& features, const at::Tensor& targets, const RegressionOptions& options);

/// `count` fits from least squares to the one past which giving up accuracy buys no more robustness. Each is the most
/// robust for its risk. The options' `method` is not used.
std::vector<RobustFit> trade_off(const at::Tensor& features, const at::Tensor& targets,
                                 const RegressionOptions& options, int64_t count = 11);

}  // namespace abrupt
