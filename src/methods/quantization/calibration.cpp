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

/// As columns.
at::Tensor leading_eigenvectors(const at::Tensor& gram, int64_t count) {
  return std::get<1>(at::linalg_eigh(gram)).slice(1, -count);
}

/// The first `count` left singular vectors, from the smaller of the two Gram matrices.
at::Tensor leading_directions(const at::Tensor& matrix, int64_t count) {
  if (matrix.size(0) <= matrix.size(1)) return leading_eigenvectors(matrix.mm(matrix.t()), count);
  return std::get<0>(at::linalg_qr(matrix.mm(leading_eigenvectors(matrix.t().mm(matrix), count))));
}

/// The products are in the inputs' type, and their sum in fp64.
void add_products(at::Tensor& total, const at::Tensor& left, const at::Tensor& right) {
  const at::Tensor product = left.t().mm(right).to(at::kDouble);
  total = total.defined() ? total.add_(product) : product;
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
  fields.read("deflate", options.deflate);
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

Calibration::Calibration(const std::vector<at::Tensor>& slices, int64_t rank, const QuantizationOptions& options)
    : options_(options), fitted_rank_(rank) {
  if (options.deflates() && rank > 0) {
    fitted_rank_ = 0;
    at::Tensor moment;
    for (const at::Tensor& inputs : slices) add_products(moment, inputs, inputs);
    if (!moment.isfinite().all().item<bool>()) throw InputError("the inputs are not finite");
    const at::Tensor directions = leading_eigenvectors(moment, rank).t();
    principal_ = (options.rotate ? rotated(directions) : directions).type_as(slices.front());
  }
  const at::Tensor first = prepared(slices.front().slice(0, 0, 1024));
  clip_ = options.activation_bits != unquantized ? best_clip(first, options.activation_bits) : first.new_ones({1});
  if (!options.gptq && fitted_rank_ == 0) return;
  for (const at::Tensor& inputs : slices) add_moments(inputs);
  factor();
}

at::Tensor Calibration::prepared(const at::Tensor& inputs) const {
  const at::Tensor x = options_.rotate ? rotated(inputs) : inputs;
  return principal_.defined() ? x - x.mm(principal_.t()).mm(principal_) : x;
}

void Calibration::add_moments(const at::Tensor& inputs) {
  const at::Tensor x = prepared(inputs);
  const at::Tensor y = options_.activation_bits != unquantized ? rounded_rows(x, clip_, options_.activation_bits) : x;
  if (fitted_rank_ > 0) add_products(xx_, x, x);
  add_products(xy_, x, y);
  add_products(yy_, y, y);
}

void Calibration::factor() {
  // As if more inputs had come from every direction, and been rounded without error. So a weight that the real ones
  // say little about stays what it was.
  const auto mean = yy_.diagonal().mean().item<double>();
  for (const at::Tensor& moment : {xx_, xy_, yy_}) {
    if (moment.defined()) moment.diagonal().add_(mean == 0 ? 1 : options_.damping * mean);
  }
  const at::Tensor y_inverse = root_of_moment(yy_).cholesky_inverse();
  x_from_y_ = xy_.mm(y_inverse);
  gptq_factor_ = root_of_moment(y_inverse).t();
  if (fitted_rank_ == 0) return;
  x_root_ = root_of_moment(xx_);
  y_from_x_ = xy_.cholesky_solve(x_root_).t();
  // What of x no linear map of y gives back. It may be singular, or by rounding a little less than that.
  const at::Tensor lost = xx_ - x_from_y_.mm(xy_.t());
  lost.diagonal().add_((clip_.scalar_type() == at::kDouble ? 1e-12 : 1e-6) * xx_.trace().item<double>());
  lost_root_ = root_of_moment(lost);
}

std::pair<at::Tensor, at::Tensor> Calibration::correction(const at::Tensor& residual, const at::Tensor& root) const {
  const at::Tensor left = leading_directions(residual.mm(root), fitted_rank_);
  return {left, left.t().mm(residual)};
}

QuantizedMatrix Calibration::quantize(const at::Tensor& weight) const {
  const at::Tensor exact = weight.detach().to(clip_.device(), at::kDouble);
  const at::Tensor goal = options_.rotate ? rotated(exact) : exact;
  const bool corrects = fitted_rank_ > 0;
  QuantizedMatrix fit = {options_, {}, {}, {}, {}, clip_}, best;
  if (corrects) std::tie(fit.left, fit.right) = correction(goal, lost_root_);
  if (principal_.defined()) {
    fit.right = principal_.to(at::kDouble);
    fit.left = goal.mm(fit.right.t());
  }

  double least = std::numeric_limits<double>::infinity();
  for (int64_t round = 0; round < (corrects ? options_.rounds : 1); ++round) {
    fit.weight = fit.left.defined() ? goal - fit.left.mm(fit.right) : goal;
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
  const at::Tensor coordinates = right.defined() ? x.matmul(right.t()) : at::Tensor();
  at::Tensor y = deflates() ? x - coordinates.matmul(right) : x;
  if (options.activation_bits != QuantizationOptions::unquantized) {
    const at::Tensor rounded = solvers::rounded_rows(y.detach(), clip.detach(), options.activation_bits);
    y = y.requires_grad() ? rounded + (y - y.detach()) : rounded;
  }
  at::Tensor output = y.matmul(weight.t());
  if (left.defined()) output = output + coordinates.matmul(left.t());
  return inputs.is_floating_point() ? output.type_as(inputs) : output;
}

QuantizedMatrix quantize_matrix(const at::Tensor& weight, const at::Tensor& inputs,
                                const QuantizationOptions& options) {
  solvers::to_json(options);
  const Fp32Scope exact_products;
  const at::Tensor given = solvers::checked(inputs, 2, "the inputs");
  if (solvers::checked(weight, 2, "the weight").size(1) != given.size(1))
    throw InputError("the weight has shape ", weight.sizes(), ", but the inputs have ", given.size(1), " entries each");
  const std::vector<at::Tensor> slices =
      given.to(given.scalar_type() == at::kDouble ? at::kDouble : at::kFloat).split(4096);
  const int64_t rank = solvers::correction_rank(weight.sizes(), options);
  QuantizedMatrix fit = solvers::Calibration(slices, rank, options).quantize(weight);
  if (!fit.deflates()) return fit;

  // Deflation ignores the weight, so the paper's correction does better on a weight that is itself of low rank.
  QuantizationOptions papers_options = options;
  papers_options.deflate = false;
  QuantizedMatrix papers_fit = solvers::Calibration(slices, rank, papers_options).quantize(weight);
  const at::Tensor exact = weight.detach().to(slices.front().options());
  const auto squared_error = [&](const QuantizedMatrix& matrix) {
    double sum = 0;
    for (const at::Tensor& some : slices) sum += (matrix(some) - some.mm(exact.t())).square().sum().item<double>();
    return sum;
  };
  return squared_error(fit) < squared_error(papers_fit) ? fit : papers_fit;
}

}  // namespace abrupt
