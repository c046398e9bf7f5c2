#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "abrupt/core/json.hpp"
#include "abrupt/matrix_completion/task.hpp"
#include "abrupt/model/model.hpp"

/// Measurements of a model. Each computes on the model's device and leaves its weights alone. docs/analysis.md gives
/// the methods and the columns of the tables.
namespace abrupt::analysis {

// For any task. Give `columns` if the batch is of matrix completion.

/// Each head's mean pattern, the share of its attention that goes to each kind of key, and from that its kind.
Table attention(const Model& model, const Batch& batch, std::optional<int64_t> columns = {});

/// The metrics with attention made uniform: in all heads, each layer, each head and each kind of head.
Table ablation(const Model& model, const Batch& batch, std::optional<int64_t> columns = {});

/// The metrics with each component swapped between the two models, both ways.
Table transplant(const Model& model, const Model& final_model, const Batch& batch);

/// Norms, distances, gradients, ranks, attention entropy and CKA, by component and layer.
Table geometry(const Model& model, const Model& first_model, const Model& final_model, const Batch& batch);

using abrupt::ProbeTargets;

/// How well an affine map reads each target from each layer's state, beside a control with shuffled targets. The maps
/// are tested on the first `test_sequences`, by default a quarter and at most 256, and fitted on the rest.
Table probes(const Model& model, const Batch& batch, const ProbeTargets& targets,
             std::optional<int64_t> test_sequences = {});

/// The layout of the batch's tokens and of the positions, and the metrics with positions permuted.
Table embeddings(const Model& model, const Model& final_model, const Batch& batch);

// For matrix completion.

/// The paper's targets: `masked_row`, `entry` and `singular_vector`.
ProbeTargets matrix_targets(const Batch& batch, int64_t columns);

/// How far the output is from the input, whatever the hidden places hold and whatever the rank.
Table copying(const Model& model, const Batch& batch);

/// The run on −X with the heads' outputs taken from the run on X.
Table patching(const Model& model, const Batch& batch);

/// `embeddings`, with tokens by their values and positions by their rows and columns.
Table embeddings(const Model& model, const Model& final_model, const Batch& batch, int64_t columns);

/// Which matrices to draw: the arguments of `fixed_sample`.
struct Sample {
  uint64_t task_seed = 0;
  std::string split = "held_out";
  int64_t size = 256;
};

/// The model beside nuclear-norm minimisation, exact and penalised, over a range of mask probabilities.
Table baseline(const Model& model, const MatrixCompletionOptions& task, const Sample& sample = {});

/// The model beside nuclear-norm minimisation on matrices that differ from those of `task` in one way each.
Table generalization(const Model& model, const MatrixCompletionOptions& task, const Sample& sample = {});

}  // namespace abrupt::analysis
