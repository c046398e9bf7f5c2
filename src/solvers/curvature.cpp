#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>
#include <span>

#include "abrupt/core/fields.hpp"
#include "core/fp32_scope.hpp"
#include "solvers/lanczos.hpp"

namespace abrupt {
namespace solvers {
namespace {

/// The trace of an operator on so few entries is summed exactly.
constexpr int64_t most_exact_entries = 512;

at::Tensor random_signs(const at::Tensor& like, uint64_t seed, std::string_view stream, int64_t index) {
  return (at::empty(like.sizes()).bernoulli_(0.5, generator_of(seed, stream, index)) * 2 - 1).to(like.options());
}

/// Not of signs, which could miss an eigenvector of a small operator altogether.
at::Tensor random_start(const at::Tensor& like, uint64_t seed) {
  return at::randn(like.sizes(), generator_of(seed, "lanczos")).to(like.options());
}

/// The trace within Lanczos's basis is known, and holds the largest eigenvalues. Probes estimate only the rest.
void add_trace(Json& result, const Operator& product, const Ritz& ritz, const CurvatureOptions& options) {
  const at::Tensor like = ritz.basis[0];
  const bool is_exact = like.numel() <= most_exact_entries;
  const at::Tensor terms = at::empty({is_exact ? like.numel() : options.trace_probes}, at::kDouble);
  for (int64_t index = 0; index < terms.numel(); ++index) {
    at::Tensor probe = is_exact ? at::zeros_like(like) : random_signs(like, options.seed, "trace", index);
    if (is_exact) probe[index].fill_(1);
    probe = probe - ritz.basis.mv(probe).matmul(ritz.basis);
    terms[index].fill_(probe.dot(product(probe)).item<double>());
  }
  result["trace"] = (ritz.values.sum() + (is_exact ? terms.sum() : terms.mean())).item<double>();
  result["trace_se"] = is_exact ? 0 : terms.std().item<double>() / std::sqrt(terms.numel());
}

Json density_of(const Operator& product, const at::Tensor& like, const CurvatureOptions& options) {
  Tensors values, weights;
  for (int64_t index = 0; index < options.density_probes; ++index) {
    const Ritz ritz = lanczos(product, random_signs(like, options.seed, "density", index), options.density_steps);
    values.push_back(ritz.values);
    weights.push_back(ritz.coordinates[0].square() / options.density_probes);
  }
  const auto [sorted, order] = at::cat(values).sort();
  const auto list = [](const at::Tensor& vector) {
    return Json(std::span(vector.const_data_ptr<double>(), vector.numel()));
  };
  return {{"eigenvalues", list(sorted)}, {"weights", list(at::cat(weights).index_select(0, order))}};
}

void check_curvature(CurvatureOptions options) {
  Fields fields;
  fields.read("steps", options.steps, between(1, 1e4));
  fields.read("tolerance", options.tolerance, above(0));
  fields.read("trace_probes", options.trace_probes, between(0, 1e6));
  if (options.trace_probes == 1) fields.refuse("trace_probes", "but a standard error needs two, and 0 skips the trace");
  fields.read("density_probes", options.density_probes, between(0, 1e4));
  fields.read("density_steps", options.density_steps, between(1, 1e4));
}

}  // namespace

Ritz top_of(const Operator& product, const at::Tensor& like, const CurvatureOptions& options) {
  return lanczos(product, random_start(like, options.seed), options.steps,
                 [&](const Ritz& ritz) { return ritz.has_converged(-1, options.tolerance); });
}

Json spectrum_of(const Operator& product, const at::Tensor& like, const CurvatureOptions& options) {
  check_curvature(options);
  const auto has_converged = [&](const Ritz& ritz) {
    return ritz.has_converged(-1, options.tolerance) && (!options.bottom || ritz.has_converged(0, options.tolerance));
  };
  const Ritz ritz = lanczos(product, random_start(like, options.seed), options.steps, has_converged);
  Json result = {{"top", ritz.values[-1].item<double>()},
                 {"bottom", ritz.values[0].item<double>()},
                 {"top_residual", ritz.residuals[-1].item<double>()},
                 {"bottom_residual", ritz.residuals[0].item<double>()},
                 {"lanczos_steps", ritz.values.numel()},
                 {"converged", has_converged(ritz)}};
  if (!options.bottom) {
    result.erase("bottom");
    result.erase("bottom_residual");
  }
  if (options.trace_probes > 0) add_trace(result, product, ritz, options);
  if (options.density_probes > 0) result["density"] = density_of(product, like, options);
  return result;
}

}  // namespace solvers

Json curvature(const std::function<at::Tensor()>& loss, const std::vector<at::Tensor>& parameters,
               const CurvatureOptions& options) {
  solvers::check_parameters(parameters);
  const Fp32Scope exact_products;
  const at::AutoGradMode with_gradients(true);
  return solvers::spectrum_of(solvers::hessian_of(loss(), parameters), solvers::flat(parameters), options);
}

}  // namespace abrupt
