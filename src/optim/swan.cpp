#include "optim/swan.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>

#include "abrupt/core/error.hpp"
#include "ops/whitening.hpp"
#include "optim/matrix_rule.hpp"
#include "optim/rules.hpp"

namespace abrupt {
namespace {

at::Tensor normalize_rows(const at::Tensor& matrices, RowNorm norm, Kernels kernels) {
  if (norm == RowNorm::none) return matrices;
  const at::Tensor rows = ops::rows_to_unit_rms(matrices, kernels);
  return norm == RowNorm::rms ? rows : ops::rows_to_unit_rms(rows - rows.mean(-1, true), kernels);
}

class Swan : public MatrixRule {
 public:
  explicit Swan(Fields& fields) : MatrixRule(fields) {
    fields.choose("row_norm", options_.row_norm, {"rms", "standardize", "none"});
    fields.read("norm_before_transpose", options_.norm_before_transpose);
    fields.read("whiten", options_.whiten);
    fields.read("iterations", options_.whitening.iterations, at_least(1));
    // From √3 / 2 on, an iteration can turn a singular value negative.
    fields.read("beta", options_.whitening.beta, {.low = 0, .high = 0.85, .excludes_low = true});
    fields.read("sequential", options_.whitening.sequential);
    if (const int64_t most = most_iterations(options_.whitening); options_.whitening.iterations > most) {
      fields.refuse("iterations", detail::concat("but with this beta and sequential it must be at most ", most));
    }
  }

 private:
  at::Tensor directions(const at::Tensor& gradients, Kernels kernels) const override {
    return swan_direction(gradients, options_, kernels);
  }

  SwanOptions options_;
};

}  // namespace

int64_t most_iterations(const Whitening& options) {
  constexpr double most = 100;
  // Each iteration scales rounding errors by 3β. The sequential form's two factors round apart, and once that has grown
  // to their own size it diverges on a rank-deficient gradient.
  const double growth = std::log(3 * options.beta);
  return static_cast<int64_t>(options.sequential && growth > 0 ? std::min(std::log(1e5) / growth, most) : most);
}

at::Tensor swan_direction(const at::Tensor& gradients, const SwanOptions& options, Kernels kernels) {
  const bool tall = gradients.size(-2) > gradients.size(-1);
  const auto turn = [&](const at::Tensor& matrices) { return tall ? matrices.mT().contiguous() : matrices; };
  const auto normalize = [&](const at::Tensor& matrices) {
    return normalize_rows(matrices, options.row_norm, kernels);
  };
  const at::Tensor normalized = options.norm_before_transpose ? turn(normalize(gradients)) : normalize(turn(gradients));
  const at::Tensor whitened = options.whiten ? ops::whiten(normalized, options.whitening, kernels) : normalized;
  return turn(ops::matrices_to_unit_rms(whitened, kernels));
}

std::unique_ptr<UpdateRule> read_swan(Fields& fields) { return std::make_unique<Swan>(fields); }

}  // namespace abrupt
