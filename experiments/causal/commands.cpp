
#include <iostream>

#include "../console.hpp"
#include "../follow.hpp"
#include "../stop_signals.hpp"
#include "commands.hpp"
#include "core/names.hpp"
#include "io/json_files.hpp"
#include "io/numerals.hpp"
#include "io/numeric_table.hpp"
#include "methods/causal/tasks/table.hpp"
#include "run/outputs.hpp"

namespace abrupt::command {
namespace {

/// A list of edges, or an object that has one, as `graph` and `generate` print.
std::optional<causal::Edges> read_graph(const std::string& file) {
  if (file.empty()) return std::nullopt;
  const Json json = read_json(file);
  return naming(file, [&] { return causal::edges_from(json.contains("edges") ? json["edges"] : json); });
}

causal::Data read_fittable(const std::string& file, const std::vector<std::string>& ignored,
                           const CsvOptions& options) {
  const causal::Data data = causal::read_data(file, ignored, warn, options);
  return naming(file, [&] { return causal::checked(data); });
}

causal::Mechanisms fitted(const std::string& folder, std::optional<int64_t> step, const Context& context) {
  return causal::Mechanisms(Run(folder, context.registry, warn), step, warn);
}

causal::Mechanisms mechanisms_for(const CausalQuery& query, const Context& context) {
  if (const std::optional<causal::Edges> graph = read_graph(query.graph)) {
    const StopSignals signals;  // so that the fit's copy of the table is removed
    return {read_fittable(query.source, query.ignored, query.csv),
            *graph,
            optional_run(query.model, context),
            warn,
            query.method,
            StopSignals::received};
  }
  if (std::filesystem::is_regular_file(query.source))
    throw InputError(query.source, " is a file, not a fit; to ask a table, give its --graph");
  return fitted(query.source, query.step, context);
}

causal::Assignments read_held(const std::vector<std::string>& given) {
  causal::Assignments held;
  for (const std::string& text : given) {
    const size_t sign = text.rfind('=');
    const std::optional<double> value = sign == std::string::npos ? std::nullopt : parse_number(text.substr(sign + 1));
    if (!value || !std::isfinite(*value)) throw InputError("cannot do \"", text, "\": write COLUMN=NUMBER");
    if (!held.emplace(text.substr(0, sign), *value).second)
      throw InputError("--do holds ", text.substr(0, sign), " twice");
  }
  return held;
}

void write_csv(const causal::Data& rows, const std::string& out, const std::string& command, bool force) {
  write_csv_output(out, to_csv(rows.columns, causal::checked_cells(rows).values), command, force);
}

Status write_rows(const causal::Data& rows, const CausalQuery& query, const std::string& command,
                  const Context& context) {
  write_csv(rows, query.out, command, query.force);
  print_result({{"rows", rows.values.size(0)}, {"out", query.out}}, context);
  return success;
}

void print_edges(const causal::Edges& edges, const Json& notes = {}) {
  for (size_t index = 0; index < edges.size(); ++index) {
    std::cout << edges[index].first << " -> " << edges[index].second
              << (notes.is_null() ? "" : "  (strength " + brief(notes[index]) + ")") << '\n';
  }
  if (edges.empty()) std::cout << "There is no edge.\n";
}

void print_order(const std::vector<std::string>& order) {
  for (size_t index = 0; index < order.size(); ++index) std::cout << (index == 0 ? "Order: " : ",") << order[index];
  std::cout << '\n';
}

}  // namespace

Status run(const CausalFit& arguments, const Context& context) {
  const causal::Data data = read_fittable(arguments.file, arguments.ignored, arguments.csv);
  const causal::FitOptions options = {arguments.order,
                                      read_graph(arguments.graph),
                                      read_graph(arguments.true_graph),
                                      optional_run(arguments.model, context),
                                      arguments.overrides,
                                      context.registry};
  return follow([&](const Monitor& monitor) { return causal::fit(data, arguments.out, options, monitor); },
                {{"drops", Json::array()}}, context);
}

Status run(const CausalOrder& arguments, const Context& context) {
  const auto order = causal::find_order(read_fittable(arguments.file, arguments.ignored, arguments.csv),
                                        optional_run(arguments.model, context));
  context.json ? print_result({{"order", order}}, context) : print_order(order);
  return success;
}

Status run(const CausalGraph& arguments, const Context& context) {
  const causal::Mechanisms mechanisms = fitted(arguments.run, arguments.step, context);
  const at::Tensor all = mechanisms.strengths();
  const causal::Edges edges = causal::edges_above(arguments.threshold, all, mechanisms.columns());
  Json strengths = Json::array();
  for (const auto& [cause, effect] : edges)
    strengths.push_back(
        all[causal::place_of(effect, mechanisms.columns())][causal::place_of(cause, mechanisms.columns())]
            .item<double>());
  context.json ? print_result({{"edges", causal::to_json(edges)}, {"strengths", strengths}}, context)
               : print_edges(edges, strengths);
  return success;
}

Status run(const CausalSample& arguments, const Context& context) {
  if (!arguments.force) protect_inputs(arguments.out, {arguments.source, arguments.graph}, "file");
  const causal::Assignments held = read_held(arguments.held);
  return write_rows(mechanisms_for(arguments, context).sample(arguments.count, held, arguments.seed), arguments,
                    "causal sample", context);
}

Status run(const CausalCounterfactual& arguments, const Context& context) {
  if (!arguments.force) protect_inputs(arguments.out, {arguments.source, arguments.graph, arguments.file}, "file");
  const causal::Assignments held = read_held(arguments.held);
  const causal::Mechanisms mechanisms = mechanisms_for(arguments, context);
  const NumericTable rows = read_numeric_columns(arguments.file, mechanisms.columns(), warn, arguments.csv);
  return write_rows(mechanisms.counterfactual({rows.names, rows.values}, held), arguments, "causal counterfactual",
                    context);
}

Status run(const CausalGenerate& arguments, const Context& context) {
  const auto [data, noise, edges, order] = causal::generate(arguments.options, arguments.count, arguments.seed);
  write_csv(data, arguments.out, "causal generate", arguments.force);
  if (context.json) {
    print_result({{"order", order}, {"edges", causal::to_json(edges)}}, context);
  } else {
    print_order(order);
    print_edges(edges);
  }
  return success;
}

}  // namespace abrupt::command
