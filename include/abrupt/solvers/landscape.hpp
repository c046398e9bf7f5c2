#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "abrupt/core/json.hpp"

/// Measurements of any loss around the present values of its parameters: tensors of one type, fp32 or fp64, on one
/// device, that need gradients. Each leaves their values and `grad()` as they were. docs/plateau-measurements.md gives
/// the methods and the keys of the results.
namespace abrupt {

/// The scalar loss on the batch of that number, which must be the same batch whenever it is asked for.
using BatchLoss = std::function<at::Tensor(int64_t batch)>;

struct CurvatureOptions {
  int64_t steps = 200;      ///< the most that Lanczos takes for the two extreme eigenvalues
  double tolerance = 1e-3;  ///< of their residuals, as a share of the larger
  int64_t trace_probes = 32;
  int64_t density_probes = 4;
  int64_t density_steps = 40;
  uint64_t seed = 0;
  bool bottom = true;  ///< whether to find the bottom eigenvalue too, which takes most of the steps
};

/// The Hessian's `top` and `bottom` eigenvalue, its `trace` and its spectral `density`. `loss` needs a second
/// derivative.
Json curvature(const std::function<at::Tensor()>& loss, const std::vector<at::Tensor>& parameters,
               const CurvatureOptions& options = {});

struct SgldOptions {
  double step_size = 3e-4;    ///< ε
  double nbeta = 30;          ///< the inverse temperature, times the number of examples
  double localization = 100;  ///< γ
  int64_t chains = 4;
  int64_t draws = 200;  ///< of each chain; the first half is discarded
  uint64_t seed = 0;
};

/// The local `learning_coefficient`, by SGLD. Only `parameters` move, so some of a model's give a refined one.
Json learning_coefficient(const BatchLoss& loss, const std::vector<at::Tensor>& parameters,
                          const SgldOptions& options = {});

/// The largest `step_size`, from 3e-3 down, whose estimate the next smaller one has `confirmed` to a tenth, or else
/// the one that came closest, and the `trials`.
Json calibrate_sgld(const BatchLoss& loss, const std::vector<at::Tensor>& parameters, const SgldOptions& options = {});

/// The gradient's `noise_scale`, in examples, from that many independent `batches`, each of `batch_size`.
Json gradient_noise(const BatchLoss& loss, const std::vector<at::Tensor>& parameters, int64_t batch_size,
                    int64_t batches = 64);

}  // namespace abrupt
