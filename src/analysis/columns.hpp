#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "abrupt/core/json.hpp"
#include "abrupt/model/interventions.hpp"
#include "abrupt/tasks/task.hpp"
#include "model/layer_cache.hpp"

/// From tensors, on any device, to the columns of a table's row.
namespace abrupt::analysis {

/// Sets `name` to the mean of `values`, one a sequence, and `name_se` to its standard error.
void add_mean(Json& row, const std::string& name, const at::Tensor& values);

/// Sets `name` to Σ `values` / Σ `weights` over all positions, and `name_GROUP` to the same within each of the batch's
/// groups, each with a standard error that takes sequences as independent. Both are [batch, position]; undefined
/// `weights` are ones.
void add_by_group(Json& row, const std::string& name, const at::Tensor& values, const Batch& batch,
                  const at::Tensor& weights = {});

/// Like `add_by_group`, but positions count as they do in the metrics.
void add_like_loss(Json& row, const std::string& name, const at::Tensor& values, const Batch& batch);

/// Adds what `evaluate` gives, with standard errors, and returns the loss of each target.
at::Tensor add_metrics(Json& row, const Model& model, const Batch& batch, const Interventions& interventions = {},
                       const CachedState& start = {});

/// A vector or a matrix as JSON arrays. NaN is null.
Json rounded(const at::Tensor& values, int64_t decimals);

/// The entries of an int64 tensor as one JSON array.
Json integers(const at::Tensor& values);

}  // namespace abrupt::analysis
