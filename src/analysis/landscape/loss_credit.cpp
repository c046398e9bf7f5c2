#include "analysis/landscape/loss_credit.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include "abrupt/tasks/evaluate.hpp"
#include "analysis/built_in.hpp"
#include "analysis/models.hpp"
#include "signals/objective.hpp"

namespace abrupt::analysis {
namespace {

constexpr double credit_tolerance = 0.01, least_resolved_change = 1e-6;
constexpr int64_t most_intervals = 256;

/// The loss at a point of the line, and the rate at which each head slice of each parameter changes it there.
struct Slopes {
  double loss;
  at::Tensor rates;
};

Slopes slopes_at(double way, const Model& earlier, const Model& model, const Batch& batch) {
  const at::AutoGradMode with_gradients(true);
  Weights weights;
  solvers::Tensors values, changes;
  for (const Parameter& parameter : model.parameters()) {
    const at::Tensor start = earlier.parameter(parameter.name).value.detach();
    changes.push_back(parameter.value.detach() - start);
    weights[parameter.name] = values.emplace_back(start.add(changes.back(), way).requires_grad_());
  }
  const at::Tensor loss =
      mean_loss(model.with_weights(weights).forward(batch.inputs()), batch, model.compute().kernels);
  solvers::Tensors rates = solvers::gradients(loss, values);
  for (size_t index = 0; index < rates.size(); ++index) {
    const HeadSlices slices = model.parameters()[index].head_slices.value_or(HeadSlices());
    const at::Tensor by_slice =
        (rates[index] * changes[index]).movedim(slices.axis, 0).reshape({slices.count, -1}).sum(1, false, at::kDouble);
    const int64_t sharing = slices.heads / slices.count;  // heads that share keys and values share their credit
    rates[index] = by_slice.repeat_interleave(sharing) / sharing;
  }
  return {loss.item<double>(), at::cat(rates).cpu()};
}

Json credited_part(const Parameter& parameter, int64_t head) {
  const std::string& component = component_names()[static_cast<size_t>(parameter.component)];
  if (parameter.head_slices)
    return {{"name", detail::concat("head ", parameter.layer.value_or(0), ".", head)},
            {"layer", parameter.layer.value_or(0)},
            {"head", head}};
  if (!parameter.layer || parameter.component == Component::norms)
    return {{"name", component}, {"layer", nullptr}, {"head", nullptr}};
  return {{"name", detail::concat(component, " ", *parameter.layer)}, {"layer", *parameter.layer}, {"head", nullptr}};
}

}  // namespace

Table loss_credit(const Model& earlier, const Model& model, const Batch& batch) {
  require_same_shape(earlier, model);
  const Slopes first = slopes_at(0, earlier, model, batch), last = slopes_at(1, earlier, model, batch);
  const double change = last.loss - first.loss;
  // Simpson's rule is a combination of two trapezoid sums, so halving the intervals reuses every point.
  at::Tensor trapezoids = (first.rates + last.rates) / 2, credits;
  int64_t intervals = 1;
  do {
    at::Tensor finer = trapezoids / 2;
    intervals *= 2;
    for (int64_t point = 1; point < intervals; point += 2)
      finer += slopes_at(static_cast<double>(point) / static_cast<double>(intervals), earlier, model, batch).rates /
               intervals;
    credits = (4 * finer - trapezoids) / 3;
    trapezoids = finer;
  } while (intervals < most_intervals && std::abs(credits.sum().item<double>() - change) >
                                             credit_tolerance * std::abs(change) + least_resolved_change);

  Table table;
  const double* credit = credits.const_data_ptr<double>();
  for (const Parameter& parameter : model.parameters()) {
    for (int64_t head = 0; head < parameter.head_slices.value_or(HeadSlices()).heads; ++head) {
      const Json part = credited_part(parameter, head);
      auto row = std::ranges::find(table, part.at("name"), [](const Json& other) { return other.at("name"); });
      if (row == table.end()) row = table.insert(row, part);
      row->update(
          {{"credit", row->value("credit", 0.0) + *credit++}, {"loss_change", change}, {"intervals", intervals}});
    }
  }
  return table;
}

Analysis loss_credit_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    return [subject, batch = signals::first_examples(subject.data(), 256, 8192)](const ModelAtStep& model) {
      const int64_t earlier = subject.run.checkpoint_before(model.step - 1);
      if (earlier >= model.step) return Table();
      Table table = loss_credit(subject.model_at(earlier), in_fp32(model), batch);
      for (Json& row : table)
        row.update({{"from_step", earlier},
                    {"credit_per_step", row.at("credit").get<double>() / static_cast<double>(model.step - earlier)}});
      return table;
    };
  };
  const auto why_not_applicable = [](const Subject& subject) {
    return subject.run.checkpoints().size() < 2 ? "it needs two checkpoints, and the run has one" : "";
  };
  return {.prepare = prepare,
          .why_not_applicable = why_not_applicable,
          .figures = {{.kind = Figure::Kind::heat_map,
                       .title = "Whose updates lowered the loss",
                       .caption = "Each part's share in the change of the loss since the checkpoint before, for one "
                                  "step. The parts furthest below 0 did the learning.",
                       .y = {"name"},
                       .color = "credit_per_step"}},
          .on_request = true,
          .uses_all_checkpoints = true};
}

}  // namespace abrupt::analysis
