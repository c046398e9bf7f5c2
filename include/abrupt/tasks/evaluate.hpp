#pragma once

#include "abrupt/core/json.hpp"
#include "abrupt/model/interventions.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// The loss of each target, [batch, position], unweighted, on the device of the model's `outputs`.
/// Tuned `kernels` are faster over a large vocabulary, but have no second derivative.
at::Tensor target_losses(const at::Tensor& outputs, const Batch& batch, Kernels kernels = Kernels::reference);

/// The weighted mean of the targets' losses: what training lowers.
at::Tensor mean_loss(const at::Tensor& outputs, const Batch& batch, Kernels kernels = Kernels::reference);

/// The answers in the model's `outputs`, shaped like the targets: real numbers, or the likeliest classes.
at::Tensor predictions(const at::Tensor& outputs, Loss loss);

/// `loss`, `loss_GROUP` for each group, the same for `accuracy` under a cross-entropy, and the batch's counts.
/// Within a group every member counts the same, whatever its weight. The metrics of a group with no member are null.
/// A batch with a prompt also has `exact_match`, the share of sequences whose whole answer is right.
Json score(const at::Tensor& outputs, const Batch& batch);

/// The model's `score` on a batch, and if that has a prompt, `decoded_accuracy` by group: that of greedy decoding.
/// A `mean` intervention takes its means over `sample`, by default the batch's own.
Json evaluate(const Model& model, const Batch& batch, const Interventions& interventions = {},
              const Inputs& sample = {});

}  // namespace abrupt
