#include "causal/parts.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include "causal/pretrained.hpp"
#include "core/names.hpp"
#include "model/cond_fip.hpp"
#include "tasks/causal_table.hpp"

namespace abrupt::causal {
namespace {

/// Cond-FiP's f is the mean of those that it infers from this many chunks of the table, at most.
constexpr int64_t most_conditions = 4;

/// Cond-FiP and one table. It sees each chunk of that standardised on its own, as in training.
class Conditioned {
 public:
  Conditioned(const Model& model, const at::Tensor& rows, const at::Tensor& parents)
      : model_(model),
        weights_(model.weights()),
        parents_(parents.unsqueeze(0).to(model.compute().device)),
        rows_(rows.to(model.compute().device)),
        chunks_(chunks_of(rows.size(0), model.dimensions().features - model.dimensions().outputs).to(rows_.device())),
        scale_(cells_in(rows_, chunks_.slice(0, 0, most_conditions))) {
    const at::NoGradGuard no_gradients;
    condition_ = network().condition(
        pass(), embed(scale_.standardize(cells_in(rows_, chunks_.slice(0, 0, most_conditions)))), parents_);
  }

  at::Tensor operator()(const at::Tensor& rows) const {
    const at::Tensor by_chunk = scale_.standardize(rows.to(rows_.device()));
    return scale_.restore(network().decode(pass(), condition_, by_chunk, parents_)).mean(0).cpu();
  }

  /// By the encoder, which unlike f also sees the cell itself.
  at::Tensor noise() const {
    const at::NoGradGuard no_gradients;
    std::vector<at::Tensor> parts = chunks_.split(most_conditions);
    for (at::Tensor& part : parts) {
      const at::Tensor values = cells_in(rows_, part);
      const Scale scale(values);
      part = values - scale.restore(CondFipEncoder::denoise(pass(), embed(scale.standardize(values))).mT());
    }
    const at::Tensor places = chunks_.flatten().slice(0, 0, rows_.size(0));
    return at::cat(parts).flatten(0, 1).index_select(0, places.argsort()).cpu();
  }

 private:
  const CondFip& network() const { return dynamic_cast<const CondFip&>(model_.architecture()); }
  Pass pass() const { return {weights_, no_hooks_, model_.compute()}; }
  at::Tensor embed(const at::Tensor& tables) const { return network().encoder().embed(pass(), tables.mT(), parents_); }

  Model model_;
  Weights weights_;
  Inputs no_inputs_;
  ActiveHooks no_hooks_{model_, {}, no_inputs_};
  at::Tensor parents_, rows_, chunks_;
  Scale scale_;
  CondFip::Condition condition_;
};

}  // namespace

Mechanisms::Parts fitted_parts(const Run& run, std::optional<int64_t> step) {
  const auto task =
      std::dynamic_pointer_cast<const TableTask>(std::shared_ptr<const Task>(make_task(run.experiment())));
  if (!task)
    throw InputError(run.folder(), " is not fitted to a table: its task is ", run.config().at("task").at("type"));
  const Model model = run.model_at(step ? *step : run.last_checkpoint());
  return {task->problem().data, task->scale(), task->mechanisms_of(model), task->graph_rows()};
}

Mechanisms::Parts inferred_parts(const Data& data, const Edges& graph, const std::optional<Run>& run) {
  const Data table = checked(data);
  const at::Tensor parents = naming("the graph", [&] { return acyclic_parents_of(graph, table.columns); });
  const Scale scale(table.values);
  const at::Tensor rows = scale.standardize(table.values);
  const auto model = std::make_shared<const Conditioned>(pretrained(shipped_cond_fip(), run), rows, parents);
  return {table, scale, [model](const at::Tensor& at_rows) { return (*model)(at_rows); },
          rows.index_select(0, chunks_of(rows.size(0), most_graph_rows(rows.size(1)))[0]),
          [model, scale] { return model->noise() * scale.deviation; }};
}

}  // namespace abrupt::causal
