#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>

#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "methods/causal/learned_graph.hpp"
#include "tasks/answers.hpp"

namespace abrupt::analysis {
namespace {

/// Precision and recall are null where there is no true graph, or nothing to divide by.
Json graph_row(const at::Tensor& found, const at::Tensor& truth) {
  const auto count = [](const at::Tensor& edges) { return edges.sum().item<double>(); };
  Json row = {{"scope", "graph"}, {"edges", found.sum().item<int64_t>()}};
  if (!truth.defined()) return row;
  const auto share = [right = count(found & truth)](double all) { return all > 0 ? Json(right / all) : Json(); };
  row.update({{"precision", share(count(found))},
              {"recall", share(count(truth))},
              {"f1", share((count(found) + count(truth)) / 2)}});
  return row;
}

/// The step from which each edge has been found to the end, [effect, cause], or −1.
at::Tensor appearances(causal::LearnedGraph& graph, const std::vector<int64_t>& steps) {
  at::Tensor lasting = graph.edges_at(graph.last_step()), first = at::full(lasting.sizes(), -1, at::kLong);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    lasting = lasting & graph.edges_at(*step);
    first.masked_fill_(lasting, *step);
  }
  return first;
}

Table graph_table(const Model& model, int64_t step, causal::LearnedGraph& graph, const Run& run, const Batch& batch) {
  const auto& [data, causes, truth, noise] = graph.task().problem();
  const at::Tensor found = graph.edges_at(step), losses = answer(model, batch, {}).losses;
  Table table(1, graph_row(found, truth));
  for (const int64_t variable : causal::causal_order(causes, data.columns)) {
    table.push_back({{"scope", "variable"}, {"variable", data.columns[variable]}});
    add_mean(table.back(), "loss", losses.select(1, variable));
  }
  const at::Tensor shown = graph.edges_at(graph.last_step());
  const at::Tensor appears = step == graph.last_step() ? appearances(graph, whole_checkpoints(run)) : at::Tensor();
  for (const at::Tensor& pair : (truth.defined() ? shown | truth : shown).nonzero().unbind()) {
    const auto effect = pair[0].item<int64_t>(), cause = pair[1].item<int64_t>();
    table.push_back({{"scope", "edge"},
                     {"cause", data.columns[cause]},
                     {"effect", data.columns[effect]},
                     {"strength", graph.strengths_at(step)[effect][cause].item<double>()},
                     {"found", found[effect][cause].item<bool>()},
                     {"is_true", truth.defined() ? Json(truth[effect][cause].item<bool>()) : Json()}});
    if (!appears.defined()) continue;
    const auto first = appears[effect][cause].item<int64_t>();
    table.back()["appears"] = first < 0 ? Json() : Json(first);
  }
  return table;
}

Measure prepare_graph(const Subject& subject) {
  const auto graph =
      std::make_shared<causal::LearnedGraph>(subject.run, subject.experiment(), subject.final_model.compute());
  return [graph, run = subject.run, batch = subject.data()](const ModelAtStep& model) {
    return graph_table(model, model.step, *graph, run, batch);
  };
}

std::vector<Figure> graph_figures() {
  return {{.title = "Strength of each cause",
           .caption = "How many of its own deviations the effect moves for one of the cause, on average.",
           .y = {"strength"},
           .series = "cause",
           .menu = "effect",
           .where = {{"scope", "edge"}}},
          {.title = "Loss of each variable",
           .caption = "The share of its variance that its causes do not explain.",
           .y = {"loss"},
           .series = "variable",
           .where = {{"scope", "variable"}},
           .log_y = true},
          {.title = "Precision and recall of the edges",
           .y = {"precision", "recall", "f1"},
           .where = {{"scope", "graph"}}}};
}

}  // namespace

Analysis graph_analysis() {
  const auto why_not_applicable = [](const Subject& subject) {
    return dynamic_cast<const causal::TableTask*>(make_task(subject.experiment()).get()) == nullptr
               ? "it needs a causal table"
               : "";
  };
  return {.prepare = prepare_graph,
          .uses_final_model = true,
          .options = {{"edges", "tested on held-out rows"}},
          .why_not_applicable = why_not_applicable,
          .figures = graph_figures(),
          .uses_all_checkpoints = true};
}

}  // namespace abrupt::analysis
