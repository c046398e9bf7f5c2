#pragma once

#include <ATen/core/Tensor.h>

namespace abrupt::solvers {

struct Clusters {
  at::Tensor labels;  ///< int64, of each point. The largest cluster is 0
  int64_t count = 1;
  double silhouette = 0;  ///< up to 1. Below about 0.25 the points have no real groups
};

/// k-means on the rows of `points`, with the number of clusters, from 2 to 8, that has the best silhouette.
Clusters cluster(const at::Tensor& points);

}  // namespace abrupt::solvers
