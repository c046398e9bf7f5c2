#include "abrupt/methods/causal/causal.hpp"

#include "follower.hpp"
#include "io/numeric_table.hpp"
#include "methods/causal/tasks/generator.hpp"
#include "methods/causal/tasks/graph.hpp"

namespace abrupt::python {
namespace {

using causal::Assignments, causal::Mechanisms, causal::Names;
/// How `causal::Data` crosses.
using Columns = std::pair<Names, at::Tensor>;

causal::Data data_of(const Columns& table) { return {table.first, table.second}; }

std::optional<causal::Edges> optional_edges(const Json& list) {
  return list.is_null() ? std::nullopt : std::optional(causal::edges_from(list));
}

Columns read_columns(const Path& file, const std::optional<Names>& wanted, const Names& ignored, const Json& given) {
  CsvOptions options;
  Fields fields(given);
  fields.choose("decimal", options.decimal, {"auto", "point", "comma"});
  fields.read("drop_incomplete", options.drop_incomplete);
  if (wanted) return {*wanted, read_numeric_columns(file, *wanted, warn, options).values};
  const auto [columns, values] = causal::read_data(file, ignored, warn, options);
  return {columns, values};
}

void fit_table(const Columns& table, const Path& out, const Names& order, const Json& graph, const Json& true_graph,
               const std::optional<Path>& model, const Overrides& overrides, py::handle progress) {
  causal::fit(data_of(table), out,
              {order, optional_edges(graph), optional_edges(true_graph), optional_run(model), overrides, registry()},
              Follower(progress).monitor());
}

Names order_of(const Columns& table, const std::optional<Path>& model) {
  return causal::find_order(data_of(table), optional_run(model));
}

auto generate_table(const Json& given, int64_t rows, uint64_t seed, const Assignments& held) {
  causal::GeneratorOptions options;
  Fields fields(given);
  causal::read_generator(fields, options);
  const auto [data, noise, edges, order] = causal::generate(options, rows, seed, held);
  return std::tuple(data.columns, data.values, noise, edges, order);
}

Mechanisms of_run(const Path& run, std::optional<int64_t> step) { return Mechanisms(open_run(run), step, warn); }

Mechanisms of_table(const Columns& table, const Json& graph, const std::optional<Path>& model, const Json& given) {
  auto method = causal::Method::fit;
  Fields fields(given);
  fields.choose("method", method, {"fit", "cond_fip"});
  return {data_of(table), causal::edges_from(graph), optional_run(model), warn, method};
}

}  // namespace

void bind_causal(py::module_& module) {
  module.def("read_columns", read_columns, WithoutGil());
  module.def("fit_table", fit_table, WithoutGil());
  module.def("find_order", order_of, WithoutGil());
  module.def("generate_table", generate_table, WithoutGil());
  module.def("fitted_mechanisms", of_run, WithoutGil());
  module.def("inferred_mechanisms", of_table, WithoutGil());
  py::class_<Mechanisms>(module, "Mechanisms")
      .def("columns", &Mechanisms::columns)
      .def("strengths", &Mechanisms::strengths, WithoutGil())
      .def("graph", &Mechanisms::graph, WithoutGil())
      .def(
          "noise", [](const Mechanisms& self) { return self.noise().values; }, WithoutGil())
      .def(
          "predict", [](const Mechanisms& self, const Columns& rows) { return self.predict(data_of(rows)).values; },
          WithoutGil())
      .def(
          "sample",
          [](const Mechanisms& self, int64_t count, const Assignments& held, uint64_t seed) {
            return self.sample(count, held, seed).values;
          },
          WithoutGil())
      .def(
          "counterfactual",
          [](const Mechanisms& self, const Columns& rows, const Assignments& held) {
            return self.counterfactual(data_of(rows), held).values;
          },
          WithoutGil());
}

}  // namespace abrupt::python
