#include <ATen/TensorOperators.h>

#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "solvers/derivatives.hpp"
#include "tasks/answers.hpp"
#include "tasks/causal_table.hpp"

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

/// The strengths of a run's edges, [effect, cause], each checkpoint's computed once.
class Strengths {
 public:
  explicit Strengths(const Subject& subject)
      : subject_(subject),
        task_(std::dynamic_pointer_cast<const causal::TableTask>(task_of(subject))),
        steps_(whole_checkpoints(subject.run)) {}

  const causal::Problem& problem() const { return task_->problem(); }
  int64_t last_step() const { return steps_.back(); }

  const at::Tensor& at_step(int64_t step) {
    at::Tensor& strengths = known_[step];
    if (strengths.defined()) return strengths;
    const Model model = subject_.run.model_at(step, subject_.final_model.compute());
    return strengths =
               solvers::mean_absolute_jacobian(task_->mechanisms_of(model), task_->graph_rows()).to(at::kDouble);
  }

  double of(int64_t step, int64_t effect, int64_t cause) { return at_step(step).accessor<double, 2>()[effect][cause]; }

  /// The step from which an edge is found to the end, or null.
  Json appears(int64_t effect, int64_t cause) {
    Json first;
    for (auto step = steps_.rbegin(); step != steps_.rend() && of(*step, effect, cause) > causal::edge_threshold;
         ++step)
      first = *step;
    return first;
  }

 private:
  Subject subject_;
  std::shared_ptr<const causal::TableTask> task_;
  std::vector<int64_t> steps_;
  std::map<int64_t, at::Tensor> known_;
};

Table graph_table(const Model& model, int64_t step, Strengths& strengths, const Batch& batch) {
  const auto& [data, causes, truth, noise] = strengths.problem();
  const at::Tensor found = strengths.at_step(step) > causal::edge_threshold, losses = answer(model, batch, {}).losses;
  Table table(1, graph_row(found, truth));
  for (const int64_t variable : causal::causal_order(causes, data.columns)) {
    table.push_back({{"scope", "variable"}, {"variable", data.columns[variable]}});
    add_mean(table.back(), "loss", losses.select(1, variable));
  }
  const at::Tensor shown = found | (strengths.at_step(strengths.last_step()) > causal::edge_threshold);
  for (const at::Tensor& pair : (truth.defined() ? shown | truth : shown).nonzero().unbind()) {
    const auto effect = pair[0].item<int64_t>(), cause = pair[1].item<int64_t>();
    table.push_back({{"scope", "edge"},
                     {"cause", data.columns[cause]},
                     {"effect", data.columns[effect]},
                     {"strength", strengths.of(step, effect, cause)},
                     {"found", found[effect][cause].item<bool>()},
                     {"is_true", truth.defined() ? Json(truth[effect][cause].item<bool>()) : Json()}});
    if (step == strengths.last_step()) table.back()["appears"] = strengths.appears(effect, cause);
  }
  return table;
}

MeasureAtStep prepare_graph(const Subject& subject) {
  return [strengths = std::make_shared<Strengths>(subject), batch = subject.data()](const Model& model, int64_t step) {
    return graph_table(model, step, *strengths, batch);
  };
}

}  // namespace

Analysis graph_analysis() {
  const auto objection = [](const Task& task) {
    return dynamic_cast<const causal::TableTask*>(&task) == nullptr ? "it needs a causal table" : "";
  };
  return {.objection = objection,
          .uses_final_model = true,
          .prepare_with_steps = prepare_graph,
          .uses_all_checkpoints = true};
}

}  // namespace abrupt::analysis
