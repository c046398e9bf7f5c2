#include "methods/causal/fitted_mechanisms.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include <algorithm>

#include "core/names.hpp"
#include "io/temporary_folder.hpp"
#include "methods/causal/learned_graph.hpp"
#include "methods/causal/models/cond_fip.hpp"
#include "methods/causal/pretrained.hpp"
#include "methods/causal/restricted.hpp"
#include "methods/causal/tasks/table.hpp"

namespace abrupt::causal {
namespace {

/// Cond-FiP's f is the mean of those that it infers from this many chunks of the table, at most.
constexpr int64_t most_conditions = 4;

/// The places of a random sample of rows. It is limited, since the f of all columns costs up to columns² cells a row.
at::Tensor typical_rows_of(const at::Tensor& values) {
  const int64_t columns = values.size(1);
  return chunks_of(values.size(0), std::clamp<int64_t>(4'000'000 / (columns * columns), 1000, 10'000))[0];
}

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
    if (!refits()) return;
    const at::Tensor fitted = typical_rows_of(rows_).to(rows_.device());
    condition_ = network().refitted(pass(), condition_, scale_.standardize(rows_.index_select(0, fitted)), parents_);
  }

  bool refits() const { return network().refits(); }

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

at::Tensor Mechanisms::Parts::typical_rows() const { return typical_rows_of(table.values); }

Mechanisms::Parts fitted_parts(const Run& run, std::optional<int64_t> step) {
  LearnedGraph graph(run, run.experiment());
  const Problem& problem = graph.task().problem();
  const int64_t chosen = step.value_or(graph.last_step());
  const RowFunction f = graph.function_at(chosen);
  Mechanisms::Parts parts = {problem.data, graph.task().scale(), graph.edges_at(chosen), {}};
  const at::Tensor rows = parts.scale.standardize(problem.data.values.index_select(0, parts.typical_rows()));
  parts.function = RestrictedFunction(f, problem.causes, parts.parents, rows);
  return parts;
}

Mechanisms::Parts fitted_parts(const Data& data, const Edges& graph, const Monitor& monitor) {
  const TemporaryFolder folder;
  const FitOptions options = {.graph = graph,
                              .overrides = {"train.checkpoint_every=1000000", "train.eval_every=1000000"}};
  const Run run = fit(data, folder.path() / "fit", options, monitor);
  if (run.status() == RunStatus::interrupted) throw Error("the fit was stopped");
  return fitted_parts(run, std::nullopt);
}

Mechanisms::Parts inferred_parts(const Data& data, const Edges& graph, const std::optional<Run>& run) {
  const Data table = checked(data);
  const at::Tensor parents = naming("the graph", [&] { return acyclic_parents_of(graph, table.columns); });
  const Scale scale(table.values);
  const auto model = std::make_shared<const Conditioned>(pretrained(shipped_cond_fip(), run),
                                                         scale.standardize(table.values), parents);
  Mechanisms::Parts parts = {table, scale, parents, [model](const at::Tensor& rows, const Places& effects) {
                               return columns_at((*model)(rows), effects);
                             }};
  // The decoder's x − f(x) is the better estimate of the noise only after a refit.
  if (!model->refits()) parts.noise = [model, scale] { return model->noise() * scale.deviation; };
  return parts;
}

}  // namespace abrupt::causal
