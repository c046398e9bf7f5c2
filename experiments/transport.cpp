#include <ATen/TensorOperators.h>

#include <algorithm>

#include "abrupt/solvers/transport.hpp"
#include "arguments.hpp"
#include "console.hpp"
#include "core/device.hpp"
#include "core/names.hpp"
#include "io/numeric_table.hpp"
#include "io/safetensors.hpp"
#include "run/outputs.hpp"

namespace abrupt::command {

struct Transport {
  std::string source;
  std::string target;
  std::string method = "low_rank";
  std::vector<std::string> ignored;
  CsvOptions csv;
  std::string weights;
  bool pair_by_order = false;
  std::optional<double> penalty;
  LowRankOptions options;
  std::string device = "auto";
  std::string out;
  bool force = false;
};

namespace {

std::pair<Cloud, Cloud> read_clouds(const Transport& arguments, c10::Device device) {
  NumericTable source = read_numeric_table(arguments.source, arguments.ignored, warn, arguments.csv);
  NumericTable target = read_numeric_table(arguments.target, arguments.ignored, warn, arguments.csv);
  std::vector<std::string> either = source.header;
  either.insert(either.end(), target.header.begin(), target.header.end());
  require_columns(arguments.ignored, either);
  const auto take_weights = [&](NumericTable& table) {
    if (arguments.weights.empty()) return at::Tensor();
    const at::Tensor weights = table.take(arguments.weights).to(device);
    if (weights.min().item<double>() < 0 || weights.max().item<double>() == 0)
      throw InputError(table.file, ": the weights in ", arguments.weights, " must be 0 or more, and not all 0");
    return arguments.penalty ? weights : weights / weights.sum();
  };
  const at::Tensor source_weights = take_weights(source), target_weights = take_weights(target);
  if (!arguments.pair_by_order && std::ranges::is_permutation(source.names, target.names)) {
    target.values = target.columns(source.names);
  } else if (arguments.options.alpha > 0) {
    const std::string difference = detail::concat(arguments.source, " has the columns ", listing(source.names),
                                                  ", but ", arguments.target, " has ", listing(target.names));
    if (source.names.size() != target.names.size()) throw InputError(difference, "; leave some out with --ignore");
    if (!arguments.pair_by_order) throw InputError(difference, "; name them alike, or give --pair-by-order");
  }
  return {{source.values.to(device), source_weights}, {target.values.to(device), target_weights}};
}

}  // namespace

Status run(const Transport& arguments, const Context& context) {
  if (!arguments.force) protect_inputs(arguments.out, {arguments.source, arguments.target}, "table");
  if (!arguments.out.empty()) require_replaceable(arguments.out, "transport", arguments.force);
  if (!is_device_name(arguments.device))
    throw InputError("--device is ", arguments.device, ", but must be one of auto, cpu, cuda, cuda:N");
  if (arguments.method == "bottleneck" && (arguments.penalty || arguments.options.alpha != 1))
    throw InputError("--penalty and --alpha are for --method low_rank");
  const ComputeScope threads(available_cores());
  const auto [source, target] = read_clouds(arguments, find_device(arguments.device));
  Json result;
  NamedTensors plan;
  if (arguments.method == "bottleneck") {
    const BottleneckSummary found = bottleneck_transport(source, target);
    result = {{"cost", found.cost}};
    plan = {{"sources", found.sources}, {"targets", found.targets}, {"masses", found.masses}};
  } else {
    LowRankOptions options = arguments.options;
    if (arguments.penalty) options.source_penalty = options.target_penalty = *arguments.penalty;
    const LowRankSummary found = low_rank_transport(source, target, options);
    if (!found.converged)
      warn(detail::concat("the cost was still falling after ", found.steps, " steps; raise --steps"));
    if (found.mass < 1e-3 * (source.weights.defined() ? source.weights.sum().item<double>() : 1))
      warn("next to no mass is moved; --penalty is in the units of the squared distance, and is far below it");
    if (found.cost) result["cost"] = *found.cost;
    if (found.distortion) result["distortion"] = *found.distortion;
    result.update(
        {{"objective", found.objective}, {"mass", found.mass}, {"steps", found.steps}, {"converged", found.converged}});
    plan = {{"source", found.plan.source}, {"target", found.plan.target}, {"masses", found.plan.masses}};
  }
  if (!arguments.out.empty()) write_safetensors(arguments.out, plan, "transport");
  print_result(result, context);
  return success;
}

void add_transport(const Commands& commands) {
  auto [sub, transport] = commands.add<Transport>("transport", "Compare two clouds of points by optimal transport",
                                                  "before.csv after.csv --method bottleneck");
  sub.add_option("SOURCE", transport.source, "A CSV table with a header, and a row for each point")->required();
  sub.add_option("TARGET", transport.target, "Another")->required();
  sub.add_option("--method", transport.method, "(default: low_rank)")->check(CLI::IsMember({"low_rank", "bottleneck"}));
  sub.add_option("--weights", transport.weights, "The column of the points' weights in both (default: equal ones)")
      ->type_name("COLUMN");
  sub.add_flag("--pair-by-order", transport.pair_by_order, "Pair the tables' columns by their order, not their names");
  add_ignored(sub, transport.ignored);
  add_csv_options(sub, transport.csv);
  sub.add_option("--out", transport.out, "Write the plan as safetensors")->type_name("FILE");
  add_force(sub, transport.force);
  CLI::App& low_rank = *sub.add_option_group("For low_rank");
  add_count(low_rank, "--rank", transport.options.rank, "The plan's rank (default: 10)");
  low_rank.add_option("--alpha", transport.options.alpha,
                      "Below 1 mixes in Gromov-Wasserstein; 0 is that alone (default: 1)");
  low_rank.add_option("--penalty", transport.penalty, "Let mass be dropped or added, at this cost for a unit of KL");
  add_count(low_rank, "--steps", transport.options.steps, "At most (default: 2000)");
  add_count(low_rank, "--restarts", transport.options.restarts, "Keep the best of this many starts (default: 1)");
  add_count(low_rank, "--seed", transport.options.seed, "Of the starts");
  low_rank.add_option("--device", transport.device, "auto, cpu, cuda or cuda:N");
}

}  // namespace abrupt::command
