#include "optim/swan.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>

#include "abrupt/core/error.hpp"
#include "ops/tuned.hpp"
#include "optim/matrix_rule.hpp"
#include "optim/rules.hpp"

namespace abrupt {
namespace {

at::Tensor normalize_rows(const at::Tensor& matrices, RowNorm norm) {
  if (norm == RowNorm::none) return matrices;
  const at::Tensor rows = to_unit_rms(matrices, -1);
  return norm == RowNorm::rms ? rows : to_unit_rms(rows - rows.mean(-1, true), -1);
}

/// (G Gᵀ)^(−1/2) G for wide matrices, by Newton–Schulz: from X = G / ‖G‖, Y = X Xᵀ and Z = I, repeat
/// T = β (3I − Z Y), Y ← Y T, Z ← T Z, and give Z X.
///
/// This carries Z X and the like factor of Y in place of Z and Y. The arithmetic is the same, but rounding gives the
/// Y of a rank-deficient gradient negative eigenvalues, which the iteration would blow up.
at::Tensor whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels) {
  const auto entries = static_cast<double>(matrices.size(-2) * matrices.size(-1));
  at::Tensor of_z = to_unit_rms(matrices, {-2, -1}) / std::sqrt(entries);
  at::Tensor of_y = of_z;
  const auto times_t = [&](const at::Tensor& factor) {
    const at::Tensor z_y = ops::batched_product(of_z, of_y.mT(), kernels);
    return ops::batched_product(z_y, factor, kernels).sub_(factor, 3).mul_(-options.beta);
  };
  for (int64_t i = 0; i < options.iterations; ++i) {
    of_y = times_t(of_y);
    of_z = options.sequential ? times_t(of_z) : of_y;
  }
  return of_z;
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
  const at::Tensor normalized = options.norm_before_transpose ? turn(normalize_rows(gradients, options.row_norm))
                                                              : normalize_rows(turn(gradients), options.row_norm);
  return turn(to_unit_rms(options.whiten ? whiten(normalized, options.whitening, kernels) : normalized, {-2, -1}));
}

std::unique_ptr<UpdateRule> read_swan(Fields& fields) { return std::make_unique<Swan>(fields); }

}  // namespace abrupt
