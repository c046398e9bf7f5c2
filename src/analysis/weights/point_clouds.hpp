#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

/// The shape of a cloud of points, [point, feature].
namespace abrupt::analysis {

/// In fp64, less their mean.
at::Tensor centered(const at::Tensor& points);

/// Linear CKA between two descriptions of the same points.
double linear_cka(const at::Tensor& left, const at::Tensor& right);

/// The exponential of the entropy of the normalised singular values; 0 for a matrix of zeros.
double effective_rank(const at::Tensor& matrix);

/// Each point's cluster under average linkage, numbered in order of first appearance.
at::Tensor clusters(const at::Tensor& points, int64_t count);

}  // namespace abrupt::analysis
