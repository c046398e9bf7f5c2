#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding.h>

#include "analysis/built_in.hpp"
#include "analysis/circuits/analyses.hpp"
#include "analysis/circuits/edge_effects.hpp"
#include "analysis/circuits/edge_patcher.hpp"
#include "analysis/columns.hpp"
#include "core/transfer.hpp"
#include "signals/objective.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// Maps a readout `table` [output, width] to directions [batch, position, width]. A state's dot product with its
/// direction is the target's logit minus the mean logit or, in regression, the mean product of outputs and targets.
at::Tensor toward_targets(const at::Tensor& table, const Batch& batch) {
  const at::Tensor targets = send(batch.targets, table.device());
  if (batch.loss == Loss::cross_entropy) return at::embedding(table, targets) - table.mean(0);
  return targets.to(table.options()).view({targets.size(0), targets.size(1), -1}).matmul(table) / table.size(0);
}

Batch direct_sample(const Subject& subject) { return signals::first_examples(subject.data(), 256, 8192); }

}  // namespace

Table direct_attribution(const Model& model, const Batch& batch) {
  const at::NoGradGuard no_gradients;
  const EdgeGraph graph(model);
  if (model.options().readout_transform) throw InputError("direct attribution needs a linear readout");
  const auto [weight, bias] = readout_of(model);
  std::vector<at::Tensor> slices;  // [batch, writer and biases, position]
  for (const auto& [begin, end] : patching_slices(graph, model, batch)) {
    const Batch slice = sequences(batch, begin, end);
    const EdgePatcher patcher(graph, model, slice.inputs());
    slices.push_back(
        (patcher.parts_of_last_state(patcher.trace()) * toward_targets(weight, slice).unsqueeze(1)).sum(3));
    if (bias.defined()) slices.back().select(1, -1).add_(toward_targets(bias.unsqueeze(1), slice).squeeze(2));
  }
  const at::Tensor contributions = at::cat(slices).cpu();
  Table table;
  for (int64_t part = 0; part < contributions.size(1); ++part) {
    Json& row = table.emplace_back(Json{{"writer", part < std::ssize(graph.writers) ? graph.writers[part] : "biases"}});
    add_like_loss(row, "contribution", contributions.select(1, part), batch);
  }
  return table;
}

Analysis direct_attribution_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    return [batch = direct_sample(subject)](const Model& model) {
      return why_no_edges(model).empty() ? direct_attribution(in_fp32(model), batch) : Table();
    };
  };
  const auto why_not_applicable = [](const Subject& subject) -> std::string {
    const std::string reason = why_no_edges(subject.final_model);
    return reason.empty() && subject.final_model.options().readout_transform ? "the model's readout is not linear"
                                                                             : reason;
  };
  return {.prepare = prepare,
          .why_not_applicable = why_not_applicable,
          .figures = {{.title = "What each part adds to the answer",
                       .caption = "The direct path to the readout: the target's logit less the mean logit, or for real "
                                  "answers the output times the target. The lines sum to the model's.",
                       .y = {"contribution"},
                       .series = "writer"}},
          .operations = [](const Subject& subject) {
            return 5 * forward_operations(subject.final_model, direct_sample(subject));
          }};
}

}  // namespace abrupt::analysis
