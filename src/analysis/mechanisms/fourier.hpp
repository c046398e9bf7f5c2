#pragma once

#include "abrupt/core/json.hpp"
#include "abrupt/tasks/task.hpp"

// Fourier analysis of addition modulo p, after Nanda et al., arXiv 2301.05217. Frequencies count from 1 to p / 2.

namespace abrupt::analysis {

/// Each frequency's share in the power of `embeddings` [p, width], apart from the constant.
at::Tensor frequency_powers(const at::Tensor& embeddings);

/// The fewest frequencies that hold 90% of the power, the strongest first.
std::vector<int64_t> key_frequencies(const at::Tensor& powers);

/// The projection of `logits` [a, b, class] on the cosines and sines of 2πk(a + b) / p, over these frequencies k.
at::Tensor part_in_frequencies(const at::Tensor& logits, const std::vector<int64_t>& frequencies);

}  // namespace abrupt::analysis
