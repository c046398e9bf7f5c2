#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_svd.h>

namespace abrupt {

/// The right singular vectors of [..., m, n] as rows, in fp64. The largest entry of each is positive.
inline at::Tensor right_singular_vectors(const at::Tensor& matrix) {
  const auto vectors = std::get<2>(at::linalg_svd(matrix.to(at::kDouble), /*full_matrices=*/false));
  // Rounded values often tie in magnitude. The first of those wins, whatever the SVD's last bits are.
  const auto largest = vectors.abs().round(9).argmax(-1, true);
  return vectors * vectors.gather(-1, largest).sign();
}

}  // namespace abrupt
