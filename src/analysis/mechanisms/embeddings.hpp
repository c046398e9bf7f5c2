#pragma once

#include "analysis/built_in.hpp"

namespace abrupt::analysis {

/// `columns` are those of the grid that the positions form, if they do.
Measure prepare_embeddings(const Model& final_model, const Batch& batch, std::optional<int64_t> columns);

}  // namespace abrupt::analysis
