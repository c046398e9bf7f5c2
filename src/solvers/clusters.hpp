#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

namespace abrupt::solvers {

/// The centres that Lloyd's iteration finds from those of k-means++. The points are fp64 rows on the CPU.
at::Tensor k_means(const at::Tensor& points, int64_t count, const at::Generator& generator);

struct Clusters {
  at::Tensor labels;  ///< int64, of each point. The largest cluster is 0
  int64_t count = 1;
  double silhouette = 0;  ///< up to 1. Below about 0.25 the points have no real groups
};

/// k-means on the rows of `points`, with the number of clusters, from 2 to 8, that has the best silhouette.
Clusters cluster(const at::Tensor& points);

}  // namespace abrupt::solvers
