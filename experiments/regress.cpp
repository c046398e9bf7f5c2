#include <iostream>

#include "abrupt/solvers/robust_regression.hpp"
#include "arguments.hpp"
#include "console.hpp"
#include "core/names.hpp"
#include "io/numeric_table.hpp"

namespace abrupt::command {

struct Regress {
  std::string file;
  std::string target;
  std::vector<std::string> ignored;
  CsvOptions csv;
  std::string metric;
  RegressionOptions options;
  bool trade_off = false;
};

namespace {

Json fit_to_json(const RobustFit& fit, const std::vector<std::string>& names) {
  Json result = {{"weights", Json::object()},
                 {"intercept", fit.intercept},
                 {"risk", fit.risk},
                 {"adversarial_risk", fit.adversarial_risk}};
  for (int64_t index = 0; index < std::ssize(names); ++index)
    result["weights"][names[index]] = fit.weights[index].item<double>();
  if (fit.steps) result["steps"] = *fit.steps;
  return result;
}

/// The rows are in the order of the file's own columns.
at::Tensor read_metric(const std::string& file, const std::vector<std::string>& names, Decimal decimal) {
  const NumericTable table = read_numeric_table(file, {}, {}, {decimal});
  if (table.values.size(0) != table.values.size(1))
    throw InputError(file, " has ", table.values.size(0), " rows, but a metric has one for each of its columns");
  return NumericTable{file, table.names, table.columns(names).t()}.columns(names).t();
}

void print_fit(const Json& result) {
  for (const auto& [name, weight] : result["weights"].items())
    std::cout << "weight of " << name << ": " << brief(weight) << '\n';
  for (const char* key : {"intercept", "risk", "adversarial_risk", "steps"}) {
    if (result.contains(key)) std::cout << key << ": " << brief(result[key]) << '\n';
  }
  if (!result.contains("trade_off")) return;
  std::cout << "\nFrom the most accurate fit to the most robust (--json has their weights):\n";
  for (const Json& fit : result["trade_off"])
    std::cout << "  risk " << brief(fit["risk"]) << ", adversarial_risk " << brief(fit["adversarial_risk"]) << '\n';
}

}  // namespace

Status run(const Regress& arguments, const Context& context) {
  NumericTable table = read_numeric_table(arguments.file, arguments.ignored, warn, arguments.csv);
  require_columns(arguments.ignored, table.header);
  if (std::ranges::count(arguments.ignored, arguments.target) > 0) throw InputError("the target cannot be ignored");
  const at::Tensor targets = table.take(arguments.target);
  RegressionOptions options = arguments.options;
  if (!arguments.metric.empty()) options.metric = read_metric(arguments.metric, table.names, arguments.csv.decimal);

  Json result =
      fit_to_json(naming(arguments.file, [&] { return regress(table.values, targets, options); }), table.names);
  if (arguments.trade_off) {
    for (const RobustFit& fit : trade_off(table.values, targets, options))
      result["trade_off"].push_back(fit_to_json(fit, table.names));
  }
  const auto is_constant = [](const at::Tensor& column) { return column.eq(column[0]).all().item<bool>(); };
  if (is_constant(targets)) warn("the target " + arguments.target + " is constant");
  for (int64_t index = 0; index < std::ssize(table.names); ++index) {
    if (is_constant(table.values.select(1, index)))
      warn("the column " + table.names[index] + " is constant, so its weight is 0");
  }
  if (table.values.size(0) <= table.values.size(1) + 1)
    warn("there are too few rows for so many columns: least squares fits any target, so the risks are too low");
  context.json ? print_result(result, context) : print_fit(result);
  return success;
}

void add_regress(const Commands& commands) {
  auto [sub, regress] = commands.add<Regress>("regress", "Fit a linear model that withstands an attack on its features",
                                              "houses.csv --target price --attack linf --radius 0.1");
  sub.add_option("FILE", regress.file, "A CSV table of numbers with a header")->required();
  sub.add_option("--target", regress.target, "The column to predict from the others")->type_name("COLUMN")->required();
  add_choice(sub, "--attack", regress.options.attack, {"l2", "linf", "mahalanobis"}, "The attack's norm (default: l2)");
  sub.add_option("--radius", regress.options.radius, "The largest perturbation, in the columns' own units")->required();
  add_choice(sub, "--method", regress.options.method, {"two_stage", "early_stopping", "gd_plus"},
             "(default: two_stage)");
  sub.add_option("--metric", regress.metric,
                 "A CSV with the Mahalanobis norm's matrix (default: the inverse covariance)")
      ->type_name("FILE");
  sub.add_flag("--trade-off", regress.trade_off, "Also give fits from the most accurate to the most robust");
  add_count(sub, "--seed", regress.options.seed, "Of the rows on which descent is stopped");
  add_ignored(sub, regress.ignored);
  add_csv_options(sub, regress.csv);
}

}  // namespace abrupt::command
