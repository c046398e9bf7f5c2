#include <iostream>

#include "abrupt/core/fields.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "core/names.hpp"
#include "io/json_files.hpp"
#include "run/curves.hpp"

namespace abrupt::command {
namespace {

/// Anyone's log. Rows without the metric, or with a null for it, are passed over. Rows may come in any order, and of
/// two for one step the later counts, as in the log of a run that was restarted.
Curve read_curve(const std::string& file, const std::string& metric) {
  std::map<int64_t, double> by_step;
  std::set<std::string> keys;
  for_each_row(file, TornLine::ignore, [&](Json& row) {
    if (by_step.empty() && keys.size() < 1000) {
      for (const auto& entry : row.items()) keys.insert(entry.key());
    }
    if (row.value(metric, Json()).is_null()) return;
    if (!row.contains("step")) throw InputError("the row has ", metric, " but no step");
    int64_t step = 0;
    double value = 0;
    Fields fields(std::move(row));
    fields.read("step", step, at_least(0));
    fields.read(metric, value);
    by_step[step] = value;
  });
  if (by_step.empty()) {
    throw InputError(file, " has no value of ", metric,
                     "; its keys are: ", listing(std::vector(keys.begin(), keys.end())));
  }
  Curve curve = {metric, {}, {}};
  for (const auto& [step, value] : by_step) {
    curve.steps.push_back(step);
    curve.values.push_back(value);
  }
  return curve;
}

}  // namespace

Status run(const Drops& arguments, const Context& context) {
  const Direction direction = arguments.direction == "up" ? Direction::up : Direction::down;
  const std::vector<Drop> drops = find_drops(read_curve(arguments.file, arguments.metric), direction);
  if (context.json) {
    print_result({{"drops", to_json(drops)}}, context);
    return success;
  }
  for (const Drop& drop : drops) std::cout << describe(drop) << '\n';
  if (drops.empty()) std::cout << "No drop was found in " << arguments.metric << ".\n";
  return success;
}

}  // namespace abrupt::command
