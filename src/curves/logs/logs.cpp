#include "abrupt/curves/logs.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/names.hpp"
#include "curves/logs/arrays.hpp"
#include "curves/logs/collector.hpp"
#include "curves/logs/formats.hpp"
#include "curves/logs/long_rows.hpp"
#include "io/tensorboard.hpp"

namespace abrupt {
namespace logs {
namespace {

void collect_events(const Source& source, Collector& collector, const Warn& warn) {
  Row row = {.entries = {}, .step_key = "step"};
  std::vector<std::string> tags;
  const auto visit = [&](const Event& event) {
    if (event.starts_session) collector.restart(source, event.step);
    row.entries.assign({{row.step_key, static_cast<double>(event.step)}});
    tags.resize(event.scalars.size());
    for (size_t index = 0; const auto& [tag, value] : event.scalars) {
      row.entries.push_back(
          {((tags[index++] = source.tag_prefix) += tag) += source.tag_suffix, value, std::isnan(value) ? "nan" : ""});
    }
    collector.add(source, row);
  };
  for_each_event(source.path, visit, warn);
}

/// The name for a curve that its file does not name. TensorBoard's CSV calls such a curve `Value` too.
std::string curve_name(const Source& source, const LogOptions& options) {
  if (!source.metric.empty()) return source.metric;
  const bool is_loss = !source.is_one_of_several && names_loss(source.path.stem().string());
  return is_loss || options.metric != "loss" ? options.metric : "Value";
}

/// Returns advice for a refusal, if the file is printed text.
std::string collect_file(const Source& source, const LogOptions& options, Collector& collector, const Warn& warn) {
  Lines lines(source.path);
  if (lines.ahead().empty()) return {};
  const Format format = format_of(source.path, lines.ahead(), options);
  const bool is_printed = format == Format::printed || format == Format::pattern;
  std::string advice = is_printed ? suggest_pattern(lines.ahead()) : "";
  LongRows long_rows(options);
  const auto visit = [&](const Row& row) { collector.add(source, long_rows.named(row)); };
  switch (format) {
    case Format::events:
      collect_events(source, collector, warn);
      break;
    case Format::numpy:
      read_numpy_rows(source.path, curve_name(source, options), visit);
      break;
    case Format::pattern:
      read_pattern_rows(lines, options, visit);
      break;
    case Format::json:
      read_json_rows(lines, curve_name(source, options), visit);
      break;
    case Format::numbers:
      read_number_rows(lines, curve_name(source, options), visit);
      break;
    case Format::table:
      read_csv_rows(lines, options.metric, options.decimal, visit);
      break;
    case Format::printed:
      read_printed_rows(lines, options, visit);
      break;
  }
  return advice;
}

/// The only metric of a pattern needs no `--metric`.
LogOptions with_metric_of_pattern(LogOptions options) {
  if (options.pattern.empty()) return options;
  std::vector<std::string> groups = groups_of(options.pattern);
  std::erase_if(groups, [&](const std::string& name) { return role_of(name, options).as_metric == Fit::none; });
  if (groups.empty()) throw InputError(R"(--pattern needs a named group for a metric, such as (?P<loss>\S+))");
  if (groups.size() == 1 && options.metric == "loss") options.metric = groups.front();
  return options;
}

void warn_of_sources_without_runs(const std::vector<Source>& sources, const std::vector<Overview>& overviews,
                                  const Warn& warn) {
  std::set<std::string> names;
  for (const Source& source : sources) {
    const auto is_from_it = [&](const Overview& overview) {
      return overview.run.name == source.name || overview.run.name.starts_with(source.name + "/") ||
             overview.run.name.starts_with(source.name + "#");
    };
    if (source.is_one_of_several && std::ranges::none_of(overviews, is_from_it)) names.insert(source.name);
  }
  if (names.empty() || !warn) return;
  warn(detail::concat("left out for having no value of ", overviews.front().run.curve.metric, ": ",
                      listing(std::vector(names.begin(), names.end()))));
}

std::vector<Overview> collect(const std::vector<std::filesystem::path>& paths, const LogOptions& given, Wanted wanted,
                              const Warn& warn) {
  const LogOptions options = with_metric_of_pattern(given);
  const std::vector<Source> sources = sources_of(paths);
  Collector collector(options, wanted, warn);
  std::string advice;
  for (const Source& source : sources) {
    std::string of_source = collect_file(source, options, collector, warn);
    if (advice.empty()) advice = std::move(of_source);
  }
  std::vector<Overview> overviews = collector.finish(listing(paths), advice);
  warn_of_sources_without_runs(sources, overviews, warn);
  return overviews;
}

}  // namespace

std::vector<Overview> read_metric(const std::vector<std::filesystem::path>& paths, const LogOptions& options,
                                  const Warn& warn) {
  return collect(paths, options, Wanted::one_metric, warn);
}

std::vector<Overview> read_overviews(const std::vector<std::filesystem::path>& paths, const LogOptions& options,
                                     const Warn& warn) {
  return collect(paths, options, Wanted::overview, warn);
}

}  // namespace logs

std::vector<LoggedRun> read_logs(const std::vector<std::filesystem::path>& paths, const LogOptions& options,
                                 const Warn& warn) {
  std::vector<LoggedRun> runs;
  for (logs::Overview& overview : logs::read_metric(paths, options, warn)) {
    runs.push_back(std::move(overview.run));
  }
  return runs;
}

}  // namespace abrupt
