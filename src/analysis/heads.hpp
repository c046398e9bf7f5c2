#pragma once

#include <cstdint>
#include <optional>

#include "abrupt/core/json.hpp"
#include "abrupt/model/transformer.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt::analysis {

/// A row for each head, layer by layer: `layer`, `head`, `kind`, its scores and its mean `pattern` on the batch.
Table describe_heads(const Transformer& model, const Batch& batch, std::optional<int64_t> columns);

}  // namespace abrupt::analysis
