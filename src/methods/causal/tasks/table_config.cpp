#include "core/names.hpp"
#include "io/checksum.hpp"
#include "io/numeric_table.hpp"
#include "io/safetensors.hpp"
#include "methods/causal/tasks/table.hpp"

// The two types of `TableTask`: a user's file, and a generated table.

namespace abrupt {
namespace causal {
namespace {

double read_held_out_fraction(Fields& fields) {
  double fraction = 0.1;
  fields.read("held_out_fraction", fraction, {.low = 0, .high = 1, .excludes_low = true, .excludes_high = true});
  return fraction;
}

struct TableOptions {
  std::string path, fingerprint;
  Names columns, order;
  Json graph, true_graph;
  double held_out_fraction = 0;
  CsvOptions csv;
};

TableOptions read_table_options(Fields& fields) {
  TableOptions options;
  fields.read("path", options.path);
  fields.read("columns", options.columns);
  fields.read("order", options.order);
  bool is_inferred = false;  // only a record, for whoever reads the run
  fields.read("order_is_inferred", is_inferred);
  fields.read("graph", options.graph);
  fields.read("true_graph", options.true_graph);
  options.held_out_fraction = read_held_out_fraction(fields);
  // These two are stored only if they are given.
  if (!fields.peek("decimal").is_null()) fields.choose("decimal", options.csv.decimal, {"auto", "point", "comma"});
  if (!fields.peek("drop_incomplete").is_null()) fields.read("drop_incomplete", options.csv.drop_incomplete);
  fields.settle("fingerprint", nullptr);
  if (!fields.peek("fingerprint").is_null()) fields.read("fingerprint", options.fingerprint);
  fields.finish();  // a misspelt key is the likelier cause of a missing one

  if (options.path.empty()) fields.refuse("path", "but must name a CSV file");
  if (options.order.empty() == options.graph.is_null())
    fields.refuse("order", "but the task needs one of order and graph");
  options.path = std::filesystem::absolute(options.path).string();  // so that the run goes on from any folder
  fields.settle("path", options.path);
  return options;
}

Data load_table(const TableOptions& options, const std::function<at::Tensor()>& copy) {
  if (copy && options.path.ends_with(".safetensors")) {
    const at::Tensor values = copy();
    if (fingerprint_of(values) == options.fingerprint) return checked({options.columns, values});
  }
  Data data = {options.columns, {}};
  if (options.path.ends_with(".safetensors")) {
    data.values = SafetensorsFile(options.path).read(stored_values);
  } else {
    const NumericTable table = data.columns.empty() ? read_numeric_table(options.path, {}, {}, options.csv)
                                                    : read_numeric_columns(options.path, data.columns, {}, options.csv);
    data = {table.names, table.values};
  }
  data = naming(options.path, [&] { return checked(data); });
  if (options.fingerprint.empty() || options.fingerprint == fingerprint_of(data.values)) return data;
  throw InputError(options.path,
                   " does not hold the table that the config was made for; restore that, or start a new "
                   "run with --set task.fingerprint=null");
}

Problem problem_of(const Data& data, const TableOptions& options) {
  Problem problem = {data, {}};
  if (options.graph.is_null()) {
    problem.causes = naming("the order", [&] { return predecessors_of(options.order, data.columns); });
  } else {
    problem.causes = naming("the graph", [&] { return acyclic_parents_of(edges_from(options.graph), data.columns); });
  }
  if (!options.true_graph.is_null())
    problem.truth = naming("the true graph", [&] { return parents_of(edges_from(options.true_graph), data.columns); });
  return problem;
}

}  // namespace

std::string fingerprint_of(const at::Tensor& values) {
  const at::Tensor cells = values.contiguous();
  return detail::concat(std::hex, crc32c({static_cast<const char*>(cells.const_data_ptr()), cells.nbytes()}), "-",
                        cells.numel());
}

std::function<std::unique_ptr<Task>(Fields&, uint64_t)> table_reader(std::function<at::Tensor()> copy) {
  return [copy = std::move(copy)](Fields& fields, uint64_t seed) {
    const TableOptions options = read_table_options(fields);
    std::optional<Data> data;
    if (options.fingerprint.empty() || options.columns.empty()) {
      data = load_table(options, copy);
      fields.settle("columns", data->columns);
      fields.settle("fingerprint", fingerprint_of(data->values));
    }
    return TableTask::remembered(fields.finish(), [&] {
      return TableTask(problem_of(data ? *data : load_table(options, copy), options), options.held_out_fraction, seed);
    });
  };
}

}  // namespace causal

std::unique_ptr<Task> read_random_causal_table(Fields& fields, uint64_t seed) {
  using namespace causal;
  GeneratorOptions generator;
  read_generator(fields, generator);
  int64_t rows = 10'000;
  fields.read("rows", rows, at_least(1));
  std::string given = "order";
  fields.choose("given", given, {"order", "graph"});
  const double held_out_fraction = read_held_out_fraction(fields);
  return TableTask::remembered(fields.finish(), [&] {
    const Generated made = generate(generator, rows, seed);
    const at::Tensor truth = parents_of(made.edges, made.data.columns);
    const at::Tensor causes = given == "graph" ? truth : predecessors_of(made.order, made.data.columns);
    return TableTask({checked(made.data), causes, truth, made.noise}, held_out_fraction, seed);
  });
}

}  // namespace abrupt
