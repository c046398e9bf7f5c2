// The analyses that take a model and a batch, with no run.

#include "abrupt/analysis/analyses.hpp"
#include "analysis/built_in.hpp"
#include "analysis/circuits/analyses.hpp"
#include "analysis/circuits/circuit.hpp"
#include "analysis/mechanisms/heads.hpp"
#include "analysis/mechanisms/patching.hpp"
#include "bindings.hpp"

namespace abrupt::python {
namespace {

/// Gives what any task tells the analyses by default.
class UnknownTask : public Task {
  TaskInfo info() const override { return {}; }
  Batch batch(const std::string& /*split*/, std::span<Example> /*examples*/) const override {
    throw Error("there is no task to draw from");
  }
};

Json without_gil(const std::function<Table()>& measure) {
  const py::gil_scoped_release released;
  return measure();
}

Batch counterfactual_of(const Batch& batch, py::handle given) {
  if (!given.is_none()) return batch_from(given);
  if (batch.targets.size(0) < 2) throw InputError("a batch of one sequence needs a counterfactual");
  return UnknownTask().counterfactual(batch);
}

/// `relations` is None, or a function of a batch.
analysis::RelationsOf relations_given(const py::object& relations) {
  return [function = share(relations)](const Batch& batch) {
    Relations all = UnknownTask().relations(batch);
    const py::gil_scoped_acquire gil;
    if (!function->is_none()) add_relations(all, relations_from((*function)(to_dict(batch))));
    return all;
  };
}

Json probe(const Model& model, py::handle given, const std::optional<ProbeTargets>& targets) {
  const Batch batch = batch_from(given);
  if (model.architecture().state_points().empty())
    throw InputError("probes need a model with hidden states; for a module, declare its blocks");
  return without_gil(
      [&] { return analysis::probes(model, batch, targets ? *targets : UnknownTask().probe_targets(batch)); });
}

Json ablate(const Model& model, py::handle given, const py::object& relations) {
  return without_gil([&, batch = batch_from(given), kinds = relations_given(relations)] {
    return analysis::ablate_heads(model, batch, kinds);
  });
}

Json score_attention(const Model& model, py::handle given, const py::object& relations) {
  return without_gil([&, batch = batch_from(given), kinds = relations_given(relations)] {
    return analysis::describe_heads(model, batch, kinds);
  });
}

Json patch(const Model& model, py::handle given, py::handle other) {
  const Batch batch = batch_from(given), counterfactual = counterfactual_of(batch, other);
  return without_gil([&] { return analysis::patch_into(model, batch, counterfactual); });
}

Json score_edges(const Model& model, py::handle given, py::handle other,
                 const std::optional<std::string>& method_name) {
  const Batch batch = batch_from(given), counterfactual = counterfactual_of(batch, other);
  return without_gil([&] {
    const analysis::EdgeGraph graph(model);
    analysis::EdgeMethod method = analysis::affordable_method(graph, model, batch);
    if (method_name)
      Fields(Json{{"method", *method_name}}).choose("method", method, {"exact", "attribution", "integrated"});
    return analysis::edge_table(graph, model, analysis::patching_data(batch, counterfactual), method);
  });
}

at::Tensor patch_edges(const Model& model, const Inputs& inputs, const Inputs& counterfactual,
                       const std::vector<std::pair<std::string, std::string>>& names) {
  const analysis::EdgeGraph graph(model);
  std::vector<analysis::Edge> edges(names.size());
  std::ranges::transform(names, edges.begin(), [&](const auto& ends) { return graph.edge(ends.first, ends.second); });
  return analysis::patch_paths(graph, model, inputs, counterfactual, edges);
}

}  // namespace

void bind_mechanisms(py::module_& module) {
  module.def("probes", probe);
  module.def("ablation", ablate);
  module.def("attention", score_attention);
  module.def("patching", patch);
  module.def("circuit", score_edges);
  module.def("patch_paths", patch_edges, WithoutGil());
  module.def("composition",
             [](const Model& model) { return without_gil([&] { return analysis::composition(model); }); });
  module.def("direct_attribution", [](const Model& model, py::handle given) {
    return without_gil([&, batch = batch_from(given)] { return analysis::direct_attribution(model, batch); });
  });
}

}  // namespace abrupt::python
