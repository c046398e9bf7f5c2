#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros_like.h>

#include "abrupt/model/inference.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "analysis/columns.hpp"
#include "analysis/mechanisms/patching.hpp"
#include "signals/objective.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// What each sequence adds to the batch's mean loss, times their number.
at::Tensor sequence_losses(const at::Tensor& outputs, const Batch& batch, double mean_weight) {
  const at::Tensor losses = target_losses(outputs, batch);
  return (batch.weights.defined() ? losses * batch.weights.to(losses.device()) : losses).sum(1) / mean_weight;
}

struct Effects {
  std::vector<at::Tensor> estimated, real;  ///< a slice each
};

std::vector<Figure> attribution_figures() {
  return {
      {.title = "Attribution of each head",
       .caption = "The gradient's estimate of how patching a head changes the loss against the donor's targets. The "
                  "lowest carry the answer.",
       .y = {"attribution"},
       .series = "name"},
      {.kind = Figure::Kind::scatter,
       .title = "Attribution against real patching",
       .caption = "Each point is a head. The estimate can be trusted where the two are equal.",
       .x = "patching",
       .y = {"attribution"},
       .series = "layer"}};
}

}  // namespace

Table attribute(const Model& model, const Batch& donor, const Batch& counterfactual, double share) {
  constexpr int64_t positions_at_once = 2048;
  require_same_shape(donor, counterfactual);
  const std::vector<std::string> points = model.architecture().patch_points();
  const int64_t size = donor.targets.size(0), count = std::max<int64_t>(positions_at_once / donor.targets.size(1), 1);
  const double mean_weight = std::max(weight_of(donor), 1e-30) / static_cast<double>(size);
  std::map<std::pair<size_t, std::optional<int64_t>>, Effects> by_head;

  for (int64_t first = 0; first < size; first += count) {
    const Batch slice = sequences(donor, first, first + count);
    const Inputs inputs = sequences(counterfactual, first, first + count).inputs();
    const Activations wanted = record(model, slice.inputs(), points);
    solvers::Tensors changes, zeros;  // the loss's gradient at a zero that is added is that at the activation
    const auto watch = [&](const at::Tensor& own, const std::string& point) {
      changes.push_back(wanted.at(point) - own.detach());
      return own + zeros.emplace_back(at::zeros_like(own).requires_grad_());
    };
    Hooks hooks;
    for (const std::string& point : points) hooks.push_back({point, watch});
    const at::AutoGradMode with_gradients(true);
    const at::Tensor unpatched = sequence_losses(model.forward(inputs, hooks), slice, mean_weight);
    const solvers::Tensors slopes = solvers::gradients(unpatched.sum(), zeros);

    for (size_t layer = 0; layer < points.size(); ++layer) {
      const bool has_heads = changes[layer].dim() == 4;
      const int64_t heads = has_heads ? changes[layer].size(2) : 1;
      for (int64_t head = 0; head < heads; ++head) {
        const at::Tensor change = changes[layer] * (at::arange(heads) == head).unsqueeze(1).to(changes[layer].device());
        const auto patch = [&](const at::Tensor& own, const std::string&) { return own + share * change; };
        const at::Tensor patched =
            sequence_losses(predict(model, inputs, {{points[layer], patch}}), slice, mean_weight);
        Effects& effects = by_head[{layer, has_heads ? std::optional(head) : std::nullopt}];
        effects.estimated.push_back((change * slopes[layer]).flatten(1).sum(1));
        effects.real.push_back((patched - unpatched.detach()) / share);
      }
    }
  }

  Table table;
  for (const auto& [place, effects] : by_head) {
    Json& row = table.emplace_back(Json{
        {"layer", place.first}, {"head", place.second ? Json(*place.second) : Json()}, {"hook", points[place.first]}});
    row["name"] = place.second ? detail::concat("head ", place.first, ".", *place.second) : points[place.first];
    add_mean(row, "attribution", at::cat(effects.estimated));
    add_mean(row, "patching", at::cat(effects.real));
  }
  return table;
}

Analysis attribution_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    const Batch batch = signals::first_examples(subject.data(), 256, 4096);
    return [batch, other = task_of(subject)->counterfactual(batch)](const Model& model) {
      return attribute(in_fp32(model), batch, other);
    };
  };
  return {.prepare = prepare,
          .why_not_applicable = lacks_patch_points,
          .figures = attribution_figures(),
          .on_request = true};
}

}  // namespace abrupt::analysis
