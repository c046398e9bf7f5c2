#include <ATen/ops/cat.h>

#include "abrupt/model/inference.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// Each hidden state is patched in for the last state, so the final norm uses the patched state's own statistics.
Table logit_lens(const Model& model, const Batch& batch) {
  const std::vector<std::string> points = model.architecture().state_points();
  std::map<size_t, std::vector<at::Tensor>> losses, hits;
  for (const Batch& slice : batch_slices(model, batch)) {
    const Activations states = record(model, slice.inputs(), points);
    for (size_t layer = 0; layer < points.size(); ++layer) {
      const at::Tensor& state = states.at(points[layer]);
      if (state.sizes() != states.at(points.back()).sizes()) continue;
      const at::Tensor outputs = predict(model, slice.inputs(), {{points.back(), [&](auto&&...) { return state; }}});
      losses[layer].push_back(target_losses(outputs, slice, model.compute().kernels));
      hits[layer].push_back(predictions(outputs, batch.loss).cpu() == slice.targets);
    }
  }
  Table table;
  for (const auto& [layer, parts] : losses) {
    Json& row = table.emplace_back(Json{{"layer", layer}, {"hook", points[layer]}});
    add_like_loss(row, "loss", at::cat(parts), batch);
    if (batch.loss == Loss::cross_entropy) add_like_loss(row, "accuracy", at::cat(hits[layer]), batch);
  }
  return table;
}

std::vector<Figure> logit_lens_figures() {
  return {{.title = "Loss of each layer's state",
           .caption = "Each hidden state, read out as if it were the last.",
           .y = {"loss"},
           .series = "layer",
           .log_y = true}};
}

}  // namespace

Analysis logit_lens_analysis() {
  return {.prepare = [](const Subject& subject) { return with(logit_lens, subject.data()); },
          .why_not_applicable = lacks_states,
          .figures = logit_lens_figures(),
          .operations = forward_passes(8)};
}

}  // namespace abrupt::analysis
