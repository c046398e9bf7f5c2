#include "optim/swan.hpp"

#include <ATen/TensorOperators.h>

#include "ops/whitening.hpp"
#include "optim/matrix_rule.hpp"
#include "optim/rules.hpp"
#include "optim/whitening_keys.hpp"

namespace abrupt {
namespace {

at::Tensor normalize_rows(const at::Tensor& matrices, RowNorm norm, Kernels kernels) {
  if (norm == RowNorm::none) return matrices;
  const at::Tensor rows = ops::rows_to_unit_rms(matrices, kernels);
  return norm == RowNorm::rms ? rows : ops::rows_to_unit_rms(rows - rows.mean(-1, true), kernels);
}

SwanOptions read_normalization(Fields& fields) {
  SwanOptions options;
  fields.choose("row_norm", options.row_norm, {"rms", "standardize", "none"});
  fields.read("norm_before_transpose", options.norm_before_transpose);
  fields.read("whiten", options.whiten);
  return options;
}

class Swan : public MatrixRule {
 public:
  explicit Swan(Fields& fields)
      : MatrixRule(fields), options_(read_normalization(fields)), whitening_(fields, WhiteningMethod::newton_schulz) {}

  bool trades_time_for_memory() const override { return options_.whiten; }

 private:
  at::Tensor directions(const at::Tensor& gradients, const StepInfo& info) const override {
    SwanOptions options = options_;
    options.whitening = whitening_.in_step(info);
    return swan_direction(gradients, options, info.kernels);
  }

  SwanOptions options_;
  WhiteningKeys whitening_;
};

}  // namespace

at::Tensor swan_direction(const at::Tensor& gradients, const SwanOptions& options, Kernels kernels) {
  const bool tall = gradients.size(-2) > gradients.size(-1);
  const auto turn = [&](const at::Tensor& matrices) { return tall ? ops::transposed(matrices, kernels) : matrices; };
  const auto normalize = [&](const at::Tensor& matrices) {
    return normalize_rows(matrices, options.row_norm, kernels);
  };
  const at::Tensor normalized = options.norm_before_transpose ? turn(normalize(gradients)) : normalize(turn(gradients));
  const at::Tensor whitened = options.whiten ? ops::whiten(normalized, options.whitening, kernels) : normalized;
  return turn(ops::matrices_to_unit_rms(whitened, kernels));
}

std::unique_ptr<UpdateRule> read_swan(Fields& fields) { return std::make_unique<Swan>(fields); }

}  // namespace abrupt
