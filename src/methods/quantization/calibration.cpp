#include "methods/quantization/calibration.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_cholesky.h>
#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_qr.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fp32_scope.hpp"
#include "methods/quantization/rounding.hpp"
#include "solvers/arguments.hpp"

namespace abrupt {
namespace solvers {
namespace {

constexpr int64_t unquantized = QuantizationOptions::unquantized;

at::Tensor root_of_moment(const at::Tensor& moment) {
  const auto [lower, failure] = at::linalg_cholesky_ex(moment);
  if (failure.item<int>() != 0)
    throw InputError("the inputs are not finite, or vary in too few directions; give more of them, or more damping");
  return lower;
}

/// The first `count` left singular vectors, from the smaller of the two Gram matrices.
at::Tensor leading_directions(const at::Tensor& matrix, int64_t count) {
  const auto leading = [&](const at::Tensor& gram) { return std::get<1>(at::linalg_eigh(gram)).slice(1, -count); };
  if (matrix.size(0) <= matrix.size(1)) return leading(matrix.mm(matrix.t()));
  return std::get<0>(at::linalg_qr(matrix.mm(leading(matrix.t().mm(matrix)))));
}

}  // namespace

void read_quantization(Fields& fields, QuantizationOptions& options) {
  for (const auto& [key, bits] :
       {std::pair{"weight_bits", &options.weight_bits}, {"activation_bits", &options.activation_bits}}) {
    fields.read(key, *bits);
    if ((*bits < 2 || *bits > 8) && *bits != unquantized)
      fields.refuse(key, "but must be 2 to 8, or 16 for no rounding");
  }
  fields.read("rank", options.rank);
  if (options.rank < 0 || options.rank > 1) fields.refuse("rank", "but must be a share from 0 to 1, such as 0.1");
  fields.read("rotate", options.rotate);
  fields.read("gptq", options.gptq);
  fields.read("rounds", options.rounds, between(1, 100));
  fields.read("damping", options.damping, at_least(0));
}

Json to_json(QuantizationOptions options) {
  if (std::isnan(options.rank + options.damping)) throw InputError("rank and damping must be numbers");
  Fields fields;
  read_quantization(fields, options);
  return fields.finish();
}

int64_t correction_rank(at::IntArrayRef sides, const QuantizationOptions& options) {
  return static_cast<int64_t>(std::ceil(options.rank * static_cast<double>(std::ranges::min(sides)) - 1e-9));
}

void Calibration::add(const at::Tensor& inputs) {
  const bool rounds = options_.activation_bits != unquantized;
  const at::Tensor x = options_.rotate ? rotated(inputs) : inputs;
  if (!clip_.defined()) clip_ = rounds ? best_clip(x.slice(0, 0, 1024), options_.activation_bits) : x.new_ones({1});
  if (!options_.gptq && options_.rank == 0) return;
  const at::Tensor y = rounds ? rounded_rows(x, clip_, options_.activation_bits) : x;
  const auto sum = [](at::Tensor& total, const at::Tensor& left, const at::Tensor& right) {
    const at::Tensor product = left.t().mm(right).to(at::kDouble);
    total = total.defined() ? total.add_(product) : product;
  };
  if (options_.rank > 0) sum(xx_, x, x);
  sum(xy_, x, y);
  sum(yy_, y, y);
}

void Calibration::factor() {
  if (!yy_.defined() || x_from_y_.defined()) return;
  // As if more inputs had come from every direction, and been rounded without error. So a weight that the real ones
  // say little about stays what it was.
  const auto mean = yy_.diagonal().mean().item<double>();
  for (const at::Tensor& moment : {xx_, xy_, yy_}) {
    if (moment.defined()) moment.diagonal().add_(mean == 0 ? 1 : options_.damping * mean);
  }
  const at::Tensor y_inverse = root_of_moment(yy_).cholesky_inverse();
  x_from_y_ = xy_.mm(y_inverse);
  gptq_factor_ = root_of_moment(y_inverse).t();
  if (options_.rank == 0) return;
  x_root_ = root_of_moment(xx_);
  y_from_x_ = xy_.cholesky_solve(x_root_).t();
  // What of x no linear map of y gives back. It may be singular, or by rounding a little less than that.
  const at::Tensor lost = xx_ - x_from_y_.mm(xy_.t());
  lost.diagonal().add_((clip_.scalar_type() == at::kDouble ? 1e-12 : 1e-6) * xx_.trace().item<double>());
  lost_root_ = root_of_moment(lost);
}

std::pair<at::Tensor, at::Tensor> Calibration::correction(const at::Tensor& residual, const at::Tensor& root) const {
  const at::Tensor left = leading_directions(residual.mm(root), correction_rank(residual.sizes(), options_));
  return {left, left.t().mm(residual)};
}

QuantizedMatrix Calibration::quantize(const at::Tensor& weight) {
  factor();
  const at::Tensor exact = weight.detach().to(clip_.device(), at::kDouble);
  const at::Tensor goal = options_.rotate ? rotated(exact) : exact;
  const bool corrects = correction_rank(goal.sizes(), options_) > 0;
  QuantizedMatrix fit = {options_, {}, {}, {}, {}, clip_}, best;
  if (corrects) std::tie(fit.left, fit.right) = correction(goal, lost_root_);

  double least = std::numeric_limits<double>::infinity();
  for (int64_t round = 0; round < (corrects ? options_.rounds : 1); ++round) {
    fit.weight = corrects ? goal - fit.left.mm(fit.right) : goal;
    if (options_.gptq) fit.weight = fit.weight.mm(x_from_y_);
    if (const int64_t bits = options_.weight_bits; bits != unquantized) {
      const RoundedWeight found =
          options_.gptq ? gptq(fit.weight, gptq_factor_, bits) : round_to_nearest(fit.weight, bits);
      std::tie(fit.weight, fit.scales) = std::tie(found.weight, found.scales);
    }
    if (corrects) std::tie(fit.left, fit.right) = correction(goal - fit.weight.mm(y_from_x_), x_root_);

    double loss = 0;  // which GPTQ, being greedy, may raise
    if (corrects && options_.rounds > 1) {
      const at::Tensor rest = goal - fit.left.mm(fit.right);
      loss = ((rest.mm(xx_) * rest) + (fit.weight.mm(yy_) - 2 * rest.mm(xy_)) * fit.weight).sum().item<double>();
    }
    if (loss < least || round == 0) std::tie(best, least) = std::tie(fit, loss);
  }
  for (at::Tensor* part : {&best.weight, &best.scales, &best.left, &best.right}) {
    if (part->defined()) *part = part->to(clip_.scalar_type()).clone(at::MemoryFormat::Contiguous);
  }
  return best;
}

}  // namespace solvers

at::Tensor QuantizedMatrix::operator()(const at::Tensor& inputs) const {
  const Fp32Scope exact_products;
  if (inputs.dim() == 0 || inputs.size(-1) != weight.size(1))
    throw InputError("the map reads ", weight.size(1), " entries, but the inputs have shape ", inputs.sizes());
  const at::Tensor given = inputs.to(weight.scalar_type()), x = options.rotate ? solvers::rotated(given) : given;
  at::Tensor y = x;
  if (options.activation_bits != QuantizationOptions::unquantized) {
    y = solvers::rounded_rows(x.detach(), clip.detach(), options.activation_bits);
    if (x.requires_grad()) y = y + (x - x.detach());
  }
  at::Tensor output = y.matmul(weight.t());
  if (left.defined()) output = output + x.matmul(right.t()).matmul(left.t());
  return inputs.is_floating_point() ? output.type_as(inputs) : output;
}

QuantizedMatrix quantize_matrix(const at::Tensor& weight, const at::Tensor& inputs,
                                const QuantizationOptions& options) {
  solvers::to_json(options);
  const Fp32Scope exact_products;
  const at::Tensor given = solvers::checked(inputs, 2, "the inputs");
  if (solvers::checked(weight, 2, "the weight").size(1) != given.size(1))
    throw InputError("the weight has shape ", weight.sizes(), ", but the inputs have ", given.size(1), " entries each");
  solvers::Calibration calibration(options);
  for (const at::Tensor& some : given.split(4096))
    calibration.add(some.to(given.scalar_type() == at::kDouble ? at::kDouble : at::kFloat));
  return calibration.quantize(weight);
}

}  // namespace abrupt
