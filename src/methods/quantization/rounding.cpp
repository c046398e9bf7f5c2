#include "methods/quantization/rounding.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "abrupt/core/random.hpp"

namespace abrupt::solvers {
namespace {

/// Symmetric and orthogonal.
at::Tensor spreading_matrix(int64_t size, const at::TensorOptions& type) {
  at::Tensor matrix = at::tensor({1.0}).view({1, 1});
  if (std::has_single_bit(static_cast<uint64_t>(size))) {
    while (matrix.size(0) < size) matrix = at::cat({at::cat({matrix, matrix}), at::cat({matrix, -matrix})}, 1);
  } else {
    const at::Tensor places = at::arange(size, at::kDouble);
    const at::Tensor angles = places.outer(places).remainder(size) * (2 * std::numbers::pi / static_cast<double>(size));
    matrix = angles.cos() + angles.sin();
  }
  return (matrix / std::sqrt(size)).to(type);
}

int64_t top_level(int64_t bits) { return (int64_t{1} << (bits - 1)) - 1; }

at::Tensor on_levels(const at::Tensor& values, const at::Tensor& scales, int64_t bits) {
  return (values / scales).round_().clamp_(-top_level(bits) - 1, top_level(bits)).mul_(scales);
}

/// With a last axis of 1.
at::Tensor unclipped_scales(const at::Tensor& values, int64_t bits) {
  const at::Tensor largest = values.abs().amax(-1, true);
  return (largest / top_level(bits)).masked_fill_(largest < 1e-30, 1);
}

/// For each row, the clipping from 1 down to 0.21 with the least Σ |error|^2.4.
at::Tensor best_scales(const at::Tensor& weight, int64_t bits) {
  const at::Tensor values = weight.to(at::kFloat), unclipped = unclipped_scales(values, bits);
  const auto error_at = [&](const at::Tensor& scales) {  // in units that neither overflow nor vanish
    const at::Tensor errors = on_levels(values, scales, bits).sub_(values).div_(unclipped).abs_();
    return errors.clamp_min_(1e-9).log_().mul_(2.4).exp_().sum(1, true);
  };
  at::Tensor best = unclipped, least = error_at(best);
  for (int percent = 99; percent > 20; --percent) {
    const at::Tensor scales = unclipped * (percent / 100.0), error = error_at(scales);
    best = scales.where(error < least, best);
    least = least.minimum(error);
    if ((error > 2 * least).all().item<bool>()) break;  // clipping has taken over, and only grows
  }
  return best.squeeze(1).to(weight.scalar_type());
}

}  // namespace

at::Tensor rotated(const at::Tensor& values) {
  const int64_t size = values.size(-1), inner = std::min<int64_t>(size & -size, 64), outer = size / inner;
  Random random(0, "quantize/signs");
  std::vector<float> signs(size);
  for (float& sign : signs) sign = random.below(2) == 0 ? 1 : -1;
  const at::Tensor blocks = (values * at::tensor(signs).to(values.options())).reshape({-1, outer, inner});
  const at::Tensor within = blocks.matmul(spreading_matrix(inner, values.options()));
  return spreading_matrix(outer, values.options()).matmul(within).reshape(values.sizes());
}

at::Tensor rounded_rows(const at::Tensor& values, const at::Tensor& clip, int64_t bits) {
  return on_levels(values, unclipped_scales(values, bits) * clip, bits);
}

at::Tensor best_clip(const at::Tensor& values, int64_t bits) {
  const at::Tensor clips = 1 - 0.05 * at::arange(11, values.options());
  const at::Tensor errors = clips.new_empty(clips.sizes());
  for (int64_t index = 0; index < clips.size(0); ++index)
    errors[index] = rounded_rows(values, clips[index], bits).dist(values);
  return clips.index_select(0, errors.argmin().view(1));
}

RoundedWeight round_to_nearest(const at::Tensor& weight, int64_t bits) {
  const at::Tensor scales = best_scales(weight, bits);
  return {on_levels(weight, scales.unsqueeze(1), bits), scales};
}

RoundedWeight gptq(const at::Tensor& weight, const at::Tensor& factor, int64_t bits) {
  constexpr int64_t batch = 32;  // of columns whose errors go to all later ones in one product
  const at::Tensor scales = best_scales(weight, bits), shares = factor / factor.diagonal().unsqueeze(1);
  const at::Tensor columns = weight.t().clone(at::MemoryFormat::Contiguous),
                   rounded = columns.new_empty(columns.sizes());
  for (int64_t first = 0; first < columns.size(0); first += batch) {
    const int64_t end = std::min(first + batch, columns.size(0));
    for (int64_t j = first; j < end; ++j) {
      // The batch's earlier columns now hold their errors.
      const at::Tensor column = columns[j];
      if (j > first) column.addmv_(columns.slice(0, first, j).t(), shares.select(1, j).slice(0, first, j), 1, -1);
      column.sub_(rounded[j].copy_(on_levels(column, scales, bits)));
    }
    columns.slice(0, end).addmm_(shares.slice(0, first, end).slice(1, end).t(), columns.slice(0, first, end), 1, -1);
  }
  return {rounded.t().contiguous(), scales};
}

}  // namespace abrupt::solvers
