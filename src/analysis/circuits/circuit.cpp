#include "analysis/circuits/circuit.hpp"

#include <numeric>
#include <set>

#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "analysis/findings.hpp"
#include "signals/objective.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

constexpr double most_exact_operations = 1.5e12;  // about 20 seconds on two cores
constexpr int64_t integration_points = 5;         // of integrated gradients
constexpr size_t checked_estimates = 8;           // how many of the largest estimated effects are also patched exactly
constexpr double least_faithfulness = 0.8;        // of the circuit that is chosen
constexpr int64_t random_circuits = 3;
constexpr int64_t most_sequences = 256, exact_positions = 4096, estimated_positions = 2048;

/// A patched edge costs about half a forward pass.
double exact_operations(const EdgeGraph& graph, const Model& model, const Batch& batch) {
  return static_cast<double>(graph.edges.size()) * forward_operations(model, batch) / 2;
}

/// All edges, in the order in which a circuit grows: next comes the strongest edge into the readout, or into a head or
/// an MLP that is in the circuit already.
std::vector<Edge> growth_order(const EdgeGraph& graph, const Table& rows, const std::string& column) {
  std::multimap<double, Edge, std::greater<>> candidates;
  std::set<int64_t> reached;
  const auto reach = [&](int64_t writer) {
    if (!reached.insert(writer).second) return;
    for (size_t index = 0; index < graph.edges.size(); ++index) {
      if (graph.writer_of[graph.edges[index].reader] == writer)
        candidates.emplace(std::abs(number_in(rows[index], column)), graph.edges[index]);
    }
  };
  std::vector<Edge> order;
  for (reach(-1); !candidates.empty(); reach(order.back().writer))
    order.push_back(candidates.extract(candidates.begin()).mapped());
  return order;
}

/// The shortest prefix of `order` that reaches `least_faithfulness`. The sizes tried grow by a quarter, or double
/// if `is_slow`. Empty if the model's loss does not depend on its input.
std::vector<Edge> smallest_faithful(const EdgeGraph& graph, const Model& model, const PatchingData& data,
                                    const std::vector<Edge>& order, bool is_slow) {
  for (int64_t size = is_slow ? 8 : 1; size < std::ssize(order); size += is_slow ? size : (size + 3) / 4) {
    std::vector<Edge> circuit(order.begin(), order.begin() + size);
    const std::vector<double> shares = faithfulness(graph, model, data, {circuit});
    if (shares.empty()) return {};
    if (shares.front() >= least_faithfulness) return circuit;
  }
  return order;
}

/// The circuit, followed by random circuits with the same number of edges.
std::vector<std::vector<Edge>> with_random_circuits(const EdgeGraph& graph, const std::vector<Edge>& circuit) {
  std::vector<std::vector<Edge>> circuits(1 + random_circuits, circuit);
  for (int64_t index = 1; index <= random_circuits; ++index) {
    const std::vector<int64_t> drawn = Random(0, "analysis/circuit", 0, index).permutation(std::ssize(graph.edges));
    for (size_t place = 0; place < circuit.size(); ++place) circuits[index][place] = graph.edges[drawn[place]];
  }
  return circuits;
}

Measure prepare_circuit(const Subject& subject) {
  const Model final_model = in_fp32(subject.final_model);
  const EdgeGraph graph(final_model);
  const Batch all = subject.data(2 * most_sequences);
  const Batch largest = signals::first_examples(all, std::max<int64_t>(all.targets.size(0) / 2, 1), exact_positions);
  const EdgeMethod method = affordable_method(graph, final_model, largest);
  const Batch scored =
      method == EdgeMethod::exact ? largest : signals::first_examples(largest, most_sequences, estimated_positions);
  const int64_t size = scored.targets.size(0), first_tested = std::min(size, all.targets.size(0) - size);

  // Faithfulness is measured on other examples than those that chose the circuit.
  const std::string group = watched_group(subject);
  const Batch counterfactuals = task_of(subject)->counterfactual(all);
  const auto data_from = [&](int64_t first) {
    return patching_data(sequences(all, first, first + size), sequences(counterfactuals, first, first + size), group);
  };
  const PatchingData choosing = data_from(0), testing = data_from(first_tested);
  const Table final_rows = edge_table(graph, final_model, choosing, method, group);
  const std::vector<Edge> circuit =
      smallest_faithful(graph, final_model, choosing, growth_order(graph, final_rows, column_of("effect", group)),
                        method != EdgeMethod::exact);

  return [=, final_step = subject.run.last_checkpoint()](const ModelAtStep& checkpoint) {
    if (!why_no_edges(checkpoint).empty()) return Table();  // under an intervention that has ended since
    const Model model = in_fp32(checkpoint);
    Table rows = checkpoint.step == final_step ? final_rows : edge_table(graph, model, choosing, method, group);
    const std::vector<double> shares = circuit.empty()
                                           ? std::vector<double>()
                                           : faithfulness(graph, model, testing, with_random_circuits(graph, circuit));
    const Json own = shares.empty() ? Json() : Json(shares.front());
    const Json random = shares.empty() ? Json() : Json(std::reduce(shares.begin() + 1, shares.end()) / random_circuits);
    const at::Tensor chosen = graph.mask(circuit);
    for (size_t index = 0; index < rows.size(); ++index) {
      const auto [reader, writer] = graph.edges[index];
      rows[index].update({{"in_circuit", chosen.accessor<bool, 2>()[reader][writer]},
                          {"faithfulness", own},
                          {"random_faithfulness", random}});
    }
    return rows;
  };
}

}  // namespace

EdgeMethod affordable_method(const EdgeGraph& graph, const Model& model, const Batch& batch) {
  return exact_operations(graph, model, batch) <= most_exact_operations ? EdgeMethod::exact : EdgeMethod::integrated;
}

Table edge_table(const EdgeGraph& graph, const Model& model, const PatchingData& data, EdgeMethod method,
                 const std::string& group) {
  const at::Tensor effects =
      method == EdgeMethod::exact
          ? exact_effects(graph, model, data, graph.mask(graph.edges))
          : attributed_effects(graph, model, data, method == EdgeMethod::integrated ? integration_points : 1);
  const at::Tensor means = effects.to(at::kDouble).mean(1),
                   errors = effects.to(at::kDouble).var(1, false).div(effects.size(1) - 1).sqrt();
  const auto mean_of = means.accessor<double, 3>(), error_of = errors.accessor<double, 3>();
  Table rows;
  for (const auto& [reader, writer] : graph.edges) {
    Json& row = rows.emplace_back(
        Json{{"writer", graph.writers[writer]},
             {"reader", graph.readers[reader]},
             {"method", std::array{"exact", "attribution", "integrated"}.at(static_cast<size_t>(method))}});
    for (int64_t weighting = 0; weighting < effects.size(0); ++weighting) {
      const std::string column = column_of("effect", weighting == 0 ? "" : group);
      row[column] = mean_of[weighting][reader][writer];
      row[column + "_se"] = effects.size(1) > 1 ? Json(error_of[weighting][reader][writer]) : Json();
    }
  }
  if (method == EdgeMethod::exact) return rows;

  std::vector<size_t> largest(rows.size());
  std::iota(largest.begin(), largest.end(), 0);
  std::ranges::stable_sort(largest, std::greater(),
                           [&](size_t index) { return std::abs(number_in(rows[index], "effect")); });
  largest.resize(std::min(largest.size(), checked_estimates));
  std::vector<Edge> checked(largest.size());
  std::ranges::transform(largest, checked.begin(), [&](size_t index) { return graph.edges[index]; });
  const at::Tensor exact = exact_effects(graph, model, data, graph.mask(checked))[0];
  for (const size_t index : largest)
    add_mean(rows[index], "exact_effect",
             exact.select(1, graph.edges[index].reader).select(1, graph.edges[index].writer));
  return rows;
}

Analysis circuit_analysis() {
  const auto operations = [](const Subject& subject) {
    const EdgeGraph graph(subject.final_model);
    const Batch batch = signals::first_examples(subject.data(most_sequences), most_sequences, exact_positions);
    constexpr double passes_of_estimate = 100;
    return affordable_method(graph, subject.final_model, batch) == EdgeMethod::exact
               ? exact_operations(graph, subject.final_model, batch)
               : passes_of_estimate * forward_operations(subject.final_model, batch);
  };
  return {.prepare = prepare_circuit,
          .uses_final_model = true,
          .why_not_applicable = [](const Subject& subject) { return why_no_edges(subject.final_model); },
          .operations = operations,
          .findings = circuit_findings};
}

}  // namespace abrupt::analysis
