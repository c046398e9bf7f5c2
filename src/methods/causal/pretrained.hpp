#pragma once

#include "abrupt/run/run.hpp"
#include "methods/causal/shipped.hpp"

namespace abrupt::causal {

/// In fp32. It is the last checkpoint of `run`, which must be of the shipped model's type, or without one that model.
Model pretrained(const ShippedModel& shipped, const std::optional<Run>& run);

/// The places of a table's rows, shuffled and dealt into chunks of the size that a model was trained on: [chunk, row].
/// The last chunk is filled up from the first. A smaller table is one chunk.
at::Tensor chunks_of(int64_t rows, int64_t size);

/// The rows of `values` in those chunks, [chunk, row, column].
inline at::Tensor cells_in(const at::Tensor& values, const at::Tensor& chunks) {
  return values.index_select(0, chunks.flatten()).unflatten(0, chunks.sizes());
}

}  // namespace abrupt::causal
