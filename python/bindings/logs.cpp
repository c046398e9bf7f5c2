#include "abrupt/curves/logs.hpp"

#include "abrupt/report/report.hpp"
#include "bindings.hpp"
#include "run/curves.hpp"

namespace abrupt::python {
namespace {

std::optional<Direction> direction_of(std::optional<bool> up) {
  if (!up) return std::nullopt;
  return *up ? Direction::up : Direction::down;
}

LogOptions log_options(const Json& given) {
  LogOptions options;
  Fields fields(given);
  fields.read("metric", options.metric);
  fields.read("step_key", options.step_key);
  fields.read("run_key", options.run_key);
  fields.choose("restarts", options.restarts, {"auto", "discard", "append", "sort", "split"});
  fields.choose("decimal", options.decimal, {"auto", "point", "comma"});
  fields.read("pattern", options.pattern);
  fields.finish();
  return options;
}

Json events_in(const std::string& metric, const std::vector<int64_t>& steps, const std::vector<double>& values,
               std::optional<bool> up) {
  const auto [direction, drops, divergence] = find_events(Curve{metric, steps, values}, direction_of(up));
  return {{"drops", to_json(drops)}, {"divergence", divergence ? to_json(*divergence) : Json()}};
}

auto curves_in(const std::vector<Path>& paths, const Json& options) {
  std::vector<std::tuple<std::string, std::vector<int64_t>, std::vector<double>>> curves;
  for (auto& [name, curve] : read_logs(paths, log_options(options), warn)) {
    curves.emplace_back(name, std::move(curve.steps), std::move(curve.values));
  }
  return curves;
}

void report_logs(const std::vector<Path>& paths, const Path& file, const Json& options, std::optional<bool> up) {
  write_log_report(paths, file, log_options(options), direction_of(up), warn);
}

}  // namespace

void bind_logs(py::module_& module) {
  module.def("find_events", events_in, WithoutGil());
  module.def("read_logs", curves_in, WithoutGil());
  module.def("report_logs", report_logs, WithoutGil());
}

}  // namespace abrupt::python
