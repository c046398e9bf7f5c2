#include "analysis/weights/point_clouds.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cdist.h>
#include <ATen/ops/linalg_eigvalsh.h>
#include <ATen/ops/special_entr.h>

#include <algorithm>
#include <limits>

namespace abrupt::analysis {

at::Tensor centered(const at::Tensor& points) {
  const auto precise = points.detach().to(at::kDouble);
  return precise - precise.mean(0);
}

double linear_cka(const at::Tensor& left, const at::Tensor& right) {
  const auto x = centered(left);
  const auto y = centered(right).to(x.device());
  return (x.t().mm(y).square().sum() / (x.t().mm(x).norm() * y.t().mm(y).norm())).item<double>();
}

double effective_rank(const at::Tensor& matrix) {
  const auto tall = (matrix.size(0) < matrix.size(1) ? matrix.t() : matrix).detach().to(at::kDouble);
  const auto singular_values = at::linalg_eigvalsh(tall.t().mm(tall)).clamp_min(0).sqrt();
  const auto total = singular_values.sum().item<double>();
  return total == 0 ? 0 : at::special_entr(singular_values / total).sum().exp().item<double>();
}

at::Tensor clusters(const at::Tensor& points, int64_t count) {
  constexpr double never = std::numeric_limits<double>::infinity();
  const int64_t size = points.size(0);
  const auto distances = at::cdist(points, points).cpu().fill_diagonal_(never);
  const auto leaders = at::arange(size);  // the first point of each point's cluster
  for (int64_t left = size; left > count; --left) {
    const auto nearest = distances.argmin().item<int64_t>();
    const auto [kept, merged] = std::minmax({nearest / size, nearest % size});
    const auto kept_size = (leaders == kept).sum();
    const auto merged_size = (leaders == merged).sum();
    const auto average = (distances[kept] * kept_size + distances[merged] * merged_size) / (kept_size + merged_size);
    for (const int64_t side : {0, 1}) {
      distances.select(side, kept).copy_(average);
      distances.select(side, merged).fill_(never);
    }
    leaders.masked_fill_(leaders == merged, kept);
  }
  return (leaders == at::arange(size)).cumsum(0).take(leaders) - 1;
}

}  // namespace abrupt::analysis
