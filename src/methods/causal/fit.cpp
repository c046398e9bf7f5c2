#include <algorithm>
#include <cmath>

#include "abrupt/analysis/analyze.hpp"
#include "abrupt/methods/causal/causal.hpp"
#include "core/names.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "io/numeric_table.hpp"
#include "io/safetensors.hpp"
#include "methods/causal/edge_test.hpp"
#include "methods/causal/shipped.hpp"
#include "methods/causal/tasks/table.hpp"
#include "run/layout.hpp"
#include "run/start.hpp"
#include "train/with_files.hpp"

namespace abrupt::causal {
namespace {

void scale_train_keys(Json& config, double factor, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    Json& steps = config.at("train").at(Json::json_pointer(key));
    steps = std::max(std::llround(steps.get<double>() * factor), 1LL);
  }
}

/// The shipped config is for 10,000 rows. FiP would learn the noise of fewer, unless it took
/// fewer steps with more weight decay. Whatever the steps, there are as many rows of metrics and checkpoints.
Experiment adapted(Json config, int64_t rows, const Overrides& overrides, const Registry& registry) {
  const auto shipped_steps = config.at("train").at("steps").get<double>();
  const double share = std::clamp(std::round(static_cast<double>(rows) / 400), 1.0, 25.0) / 25;
  scale_train_keys(config, share, {"/steps"});
  Json& decay = config.at("optimizer").at("weight_decay");
  decay = std::min(decay.get<double>() / share, 1.0);
  const auto steps = static_cast<double>(parse_experiment(config, overrides, registry).train.steps);
  scale_train_keys(config, steps / shipped_steps, {"/eval_every", "/checkpoint_every", "/schedule/warmup_steps"});
  return parse_experiment(config, overrides, registry);
}

constexpr double least_held_out_fraction = 0.1;

/// Edges are tested on up to 1,000 rows that the fit has not seen, but never on more than half of the table.
double held_out_to_test_edges(int64_t rows) {
  return std::clamp(most_test_rows / static_cast<double>(rows), least_held_out_fraction, 0.5);
}

Json task_for(const Data& table, const std::filesystem::path& file, const FitOptions& options, const Warn& warn) {
  if (options.graph && !options.order.empty()) throw InputError("give an order or a graph, not both");
  const bool infers = !options.graph && options.order.empty();
  if (infers && !options.order_model)
    throw InputError(
        "a table does not tell causes from effects: give the columns with causes first as --order, or the edges as "
        "--graph. `abrupt causal order` guesses an order, and can be wrong");
  if (options.order_model && !infers) throw InputError("an order model has no use beside a given order or graph");
  const auto listed = [](const std::optional<Edges>& edges) { return edges ? to_json(*edges) : Json(); };
  const Names order = infers ? find_order(table, options.order_model) : options.order;
  if (infers && warn) warn("the order model chose this order, which may be wrong: " + listing(order));
  return {{"type", table_type},
          {"path", file.string()},
          {"columns", table.columns},
          {"order", order},
          {"order_is_inferred", infers},
          {"graph", listed(options.graph)},
          {"true_graph", listed(options.true_graph)},
          {"held_out_fraction", options.graph ? least_held_out_fraction : held_out_to_test_edges(table.values.size(0))},
          {"fingerprint", fingerprint_of(table.values)}};
}

}  // namespace

Data read_data(const std::filesystem::path& file, const std::vector<std::string>& ignored, const Warn& warn,
               const CsvOptions& options) {
  const NumericTable table = read_numeric_table(file, ignored, warn, options);
  require_columns(ignored, table.header);
  return {table.names, table.values};
}

void write_data(const std::filesystem::path& file, const Data& data) {
  run_folder::protect(file);
  write_file(file, to_csv(data.columns, checked_cells(data).values));
}

Run fit(const Data& data, const std::filesystem::path& folder, const FitOptions& options, const Monitor& monitor) {
  const Data table = checked(data);
  require_vacant(folder);
  const std::filesystem::path copy = folder / run_folder::table;
  Json config = parse_json(shipped_fit_config());
  config["task"] = task_for(table, copy, options, monitor.on_warning);

  Registry registry = options.registry;
  registry.tasks[table_type] = table_reader([values = table.values] { return values; });
  Run run = train_with_files(adapted(config, table.values.size(0), options.overrides, registry), folder, monitor,
                             [&] { write_safetensors(copy, {{stored_values, table.values}}); });
  if (run.status() == RunStatus::finished)
    analyze(run, {.names = {"graph"}, .steps = run.checkpoints()},
            {.on_warning = monitor.on_warning, .should_stop = monitor.should_stop});
  if (run.status() == RunStatus::interrupted && monitor.on_warning)
    monitor.on_warning("once the fit has been resumed, the analysis graph draws it in the report");
  return run;
}

}  // namespace abrupt::causal
