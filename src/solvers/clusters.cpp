#include "solvers/clusters.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cdist.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/randperm.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "solvers/derivatives.hpp"

namespace abrupt::solvers {
namespace {

double silhouette_of(const at::Tensor& distances, const at::Tensor& labels, int64_t count) {
  const at::Tensor members = at::one_hot(labels, count).to(distances.options()), sizes = members.sum(0);
  const at::Tensor sums = distances.mm(members), others = members.mv(sizes) - 1;
  const at::Tensor within = (sums * members).sum(1) / others;
  const at::Tensor between = (sums / sizes).masked_fill((members > 0) | (sizes == 0), INFINITY).amin(1);
  return ((between - within) / within.maximum(between)).nan_to_num(0, 0, 0).mul(others > 0).mean().item<double>();
}

}  // namespace

at::Tensor k_means(const at::Tensor& points, int64_t count, const at::Generator& generator) {
  at::Tensor centres = points.mean(0, true), labels;
  for (int64_t chosen = 0; chosen < count; ++chosen) {
    const at::Tensor odds = at::cdist(points, centres).amin(1).square() + 1e-300;
    const at::Tensor next = points.index_select(0, odds.multinomial(1, false, generator));
    centres = chosen == 0 ? next : at::cat({centres, next});
  }
  for (int iteration = 0; iteration < 50; ++iteration) {
    const at::Tensor nearest = at::cdist(points, centres).argmin(1);
    if (labels.defined() && nearest.equal(labels)) break;
    labels = nearest;
    const at::Tensor members = at::one_hot(labels, count).to(points.options()).t();
    centres = members.mm(points) / members.sum(1, true).clamp_min(1);
  }
  return centres;
}

Clusters cluster(const at::Tensor& points) {
  constexpr int64_t most_clusters = 8, most_compared = 512, starts = 3;
  const at::Tensor exact = points.to(at::kCPU, at::kDouble);
  const at::Generator generator = generator_of(0, "clusters");
  const at::Tensor sample = at::randperm(exact.size(0), generator).slice(0, 0, most_compared);
  const at::Tensor distances = at::cdist(exact.index_select(0, sample), exact.index_select(0, sample));
  Clusters best = {at::zeros({exact.size(0)}, at::kLong)};
  for (int64_t count = 2; count <= std::min(most_clusters, exact.size(0) - 1); ++count) {
    for (int64_t start = 0; start < starts; ++start) {
      const at::Tensor labels = at::cdist(exact, k_means(exact, count, generator)).argmin(1);
      const double silhouette = silhouette_of(distances, labels.index_select(0, sample), count);
      if (silhouette > best.silhouette) best = {labels, count, silhouette};
    }
  }
  const at::Tensor sizes = best.labels.bincount({}, best.count);
  best.labels = sizes.argsort(/*stable=*/true, 0, /*descending=*/true).argsort().index_select(0, best.labels);
  best.count = sizes.count_nonzero().item<int64_t>();
  return best;
}

}  // namespace abrupt::solvers
