#include "analysis/weights/connectivity.hpp"

#include <ATen/TensorOperators.h>

#include "analysis/columns.hpp"
#include "analysis/models.hpp"
#include "analysis/weights/matching.hpp"
#include "run/measuring.hpp"
#include "tasks/answers.hpp"

namespace abrupt::analysis {

Table connect(const Model& model, const Model& other, const Batch& batch) {
  constexpr int intervals = 10;
  require_same_shape(model, other);
  Batch forced = batch;
  forced.prompt_length = 0;  // the loss needs no decoding
  std::vector<at::Tensor> losses;
  for (int point = 0; point <= intervals; ++point) {
    Weights weights = model.weights();
    for (auto& [name, tensor] : weights) {
      tensor =
          tensor.detach().lerp(other.parameter(name).value.detach().to(tensor.device()), double(point) / intervals);
    }
    losses.push_back(answer(model.with_weights(weights), forced, {}).losses.to(at::kCPU, at::kDouble));
  }
  Table table;
  for (int point = 0; point <= intervals; ++point) {
    const double share = double(point) / intervals;
    Json& row = table.emplace_back(Json{{"scope", "path"}, {"share", share}});
    add_like_loss(row, "loss", losses[point], batch);
    add_like_loss(row, "excess", losses[point] - losses.front().lerp(losses.back(), share), batch);
  }
  const Json highest = std::ranges::max(table, {}, [](const Json& row) { return row["excess"]; });
  table.push_back({{"scope", "barrier"},
                   {"share", highest["share"]},
                   {"barrier", highest["excess"]},
                   {"barrier_se", highest["excess_se"]}});
  return table;
}

namespace {

std::vector<Figure> connectivity_figures() {
  return {{.title = "Barrier between the two models",
           .caption = "The most that the loss on the line between their weights passes its chord. Near 0 they share a "
                      "basin. The matched one is after the other's heads and neurons are put in this one's order.",
           .y = {"barrier"},
           .series = "scope",
           .where = {{"scope", {"barrier", "matched_barrier"}}}},
          {.title = "Loss along the line",
           .caption = "From this checkpoint, at 0, to the other model, at 1.",
           .x = "share",
           .y = {"loss"},
           .series = "scope",
           .where = {{"scope", {"path", "matched_path"}}}}};
}

}  // namespace

Analysis connectivity_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    return [subject, batch = subject.data()](const ModelAtStep& model) {
      const int64_t step = model.step;
      const int64_t other_step = subject.other ? subject.other->checkpoint_before(step) : subject.run.last_checkpoint();
      const Model other =
          subject.other ? analysed_model(*subject.other, other_step, model.compute()) : subject.final_model;
      Table table = connect(model, other, batch);
      if (subject.other && can_match_units(model, other)) {
        for (Json& row : connect(model, match_units(model, other, batch).model, batch)) {
          row["scope"] = "matched_" + row["scope"].get<std::string>();
          table.push_back(row);
        }
      }
      for (Json& row : table)
        row.update({{"other", subject.other.value_or(subject.run).name()}, {"other_step", other_step}});
      return table;
    };
  };
  return {.prepare = prepare,
          .uses_final_model = true,
          .figures = connectivity_figures(),
          .on_request = true,
          .uses_other_run = true};
}

}  // namespace abrupt::analysis
