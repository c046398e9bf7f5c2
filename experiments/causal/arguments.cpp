#include "../arguments.hpp"

#include "commands.hpp"

namespace abrupt::command {
namespace {

constexpr const char* graph_file = "A JSON file with a list of [cause, effect]";

void add_table(CLI::App& sub, std::string& file, std::vector<std::string>& ignored, CsvOptions& options) {
  sub.add_option("FILE", file, "A CSV table of numbers with a header")->required();
  add_ignored(sub, ignored);
  add_csv_options(sub, options);
}

CLI::Option* add_model(CLI::App& sub, std::string& run, const std::string& purpose) {
  return sub.add_option("--model", run, purpose)->type_name("RUN");
}

void add_csv_output(CLI::App& sub, std::string& out, bool& force) {
  sub.add_option("--out", out, "The CSV file to write")->type_name("FILE")->required();
  add_force(sub, force);
}

void add_query(CLI::App& sub, CausalQuery& query) {
  sub.add_option("RUN", query.source, "A fit; or with --graph a CSV table, which is fitted first")->required();
  sub.add_option("--do", query.held, "Hold a column at a value. May be repeated")
      ->type_name("COLUMN=VALUE")
      ->allow_extra_args(false);
  add_csv_output(sub, query.out, query.force);
  CLI::Option* graph = sub.add_option("--graph", query.graph, graph_file)->type_name("FILE");
  add_step(sub, query.step)->excludes(graph);
  CLI::Option* method = add_choice(sub, "--method", query.method, {"fit", "cond_fip"},
                                   "For a table (default: fit). Cond-FiP needs no training");
  method->needs(graph);
  add_model(sub, query.model, "A run of Cond-FiP, in place of a method")->needs(graph)->excludes(method);
  add_ignored(sub, query.ignored)->needs(graph);
  add_csv_options(sub, query.csv);
}

void add_fitting(const Commands& commands) {
  {
    auto [sub, fit] =
        commands.add<CausalFit>("fit", "Fit FiP to a table", "table.csv --out runs/table --order rain,soil,harvest");
    add_table(sub, fit.file, fit.ignored, fit.csv);
    sub.add_option("--out", fit.out, "The run folder")->type_name("RUN")->required();
    sub.add_option("--order", fit.order, "All columns, causes first")
        ->type_name("A,B,...")
        ->delimiter(',')
        ->allow_extra_args(false);
    sub.add_option("--graph", fit.graph, std::string(graph_file) + ", in place of an order")->type_name("FILE");
    sub.add_option("--true-graph", fit.true_graph, "Another, only to score the edges that are found")
        ->type_name("FILE");
    add_model(sub, fit.model, "A run of the order model, whose guess takes the place of an order");
    add_overrides(sub, fit.overrides);
  }
  {
    auto [sub, order] =
        commands.add<CausalOrder>("order", "Guess a table's causal order, with no training", "table.csv");
    add_table(sub, order.file, order.ignored, order.csv);
    add_model(sub, order.model, "A run of the order model (default: the small one that ships)");
  }
}

void add_queries(const Commands& commands) {
  {
    auto [sub, graph] = commands.add<CausalGraph>("graph", "List the edges of a fit", "runs/table --json");
    add_run(sub, graph.run);
    add_step(sub, graph.step);
    sub.add_option("--threshold", graph.threshold, "List only the edges that are stronger than this");
  }
  {
    auto [sub, sample] = commands.add<CausalSample>("sample", "Draw new rows, with or without an intervention",
                                                    "runs/table --count 1000 --do rain=40 --out new.csv");
    add_query(sub, sample);
    add_count(sub, "--count", sample.count, "How many rows")->required();
    add_count(sub, "--seed", sample.seed, "Of the noise (default: 0)");
  }
  {
    auto [sub, rows] =
        commands.add<CausalCounterfactual>("counterfactual", "Say what rows would have been under an intervention",
                                           "runs/table table.csv --do rain=40 --out instead.csv");
    add_query(sub, rows);
    sub.add_option("FILE", rows.file, "A CSV table with the same columns")->required();
  }
}

void add_generate(const Commands& commands) {
  auto [sub, generate] = commands.add<CausalGenerate>(
      "generate", "Write a table of a random causal model, and print its graph", "--out table.csv --json > graph.json");
  causal::GeneratorOptions& options = generate.options;
  add_csv_output(sub, generate.out, generate.force);
  add_count(sub, "--count", generate.count, "How many rows (default: 10000)");
  add_count(sub, "--variables", options.variables, "How many columns (default: 10)");
  add_choice(sub, "--mechanisms", options.mechanisms, {"linear", "fourier", "mixed", "varied"},
             "(default: mixed, which is linear or Fourier)");
  add_choice(sub, "--graphs", options.graphs, {"erdos_renyi", "scale_free", "mixed"}, "(default: mixed)");
  sub.add_flag("--out-of-distribution", options.out_of_distribution, "Draw weights and scales from wider ranges");
  add_count(sub, "--seed", generate.seed, "Of the model and its noise (default: 0)");
}

}  // namespace

void add_causal(const Commands& commands) {
  CLI::App& causal = *commands.parent.add_subcommand("causal", "Learn how the columns of a table cause one another");
  causal.require_subcommand(1);
  causal.footer("It assumes additive noise, no hidden causes and no cycles.");
  const Commands below = {causal, commands.context, commands.status};
  add_fitting(below);
  add_queries(below);
  add_generate(below);
}

}  // namespace abrupt::command
