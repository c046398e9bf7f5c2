#include "abrupt/report/report.hpp"

#include <iostream>

#include "commands.hpp"
#include "console.hpp"
#include "curves/logs/sources.hpp"
#include "run/layout.hpp"
#include "run/outputs.hpp"

namespace abrupt::command {
namespace {

/// `--out`, or else `otherwise`.
std::filesystem::path report_file(const Report& arguments, const std::filesystem::path& otherwise) {
  std::filesystem::path file = arguments.out.empty() ? otherwise : std::filesystem::path(arguments.out);
  protect_inputs(file, {arguments.runs.begin(), arguments.runs.end()}, "log");
  require_replaceable(file, "report", arguments.force);
  return file;
}

std::filesystem::path report_studies(const Report& arguments) {
  std::vector<Study> studies;
  studies.reserve(arguments.runs.size());
  for (const std::string& folder : arguments.runs) studies.push_back(read_study(folder));
  if (arguments.out.empty() && studies.size() == 1) {
    write_tables(studies.front());
    return write_study_report(studies.front());
  }
  std::filesystem::path file = report_file(arguments, "comparison.html");
  write_study_report(studies, file);
  return file;
}

std::filesystem::path report_runs(const Report& arguments, const Context& context) {
  std::vector<Run> runs;
  runs.reserve(arguments.runs.size());
  for (const std::string& folder : arguments.runs) runs.emplace_back(folder, context.registry, warn);

  if (arguments.out.empty() && runs.size() == 1) return write_report(runs.front());
  std::filesystem::path file = report_file(arguments, "comparison.html");
  write_report(runs, file);
  return file;
}

std::filesystem::path default_log_report(const std::vector<std::filesystem::path>& paths) {
  if (paths.size() > 1) return "comparison.html";
  std::filesystem::path path = paths.front();
  if (is_directory(path)) return path / "report.html";
  if (!is_regular_file(path)) return "report.html";  // a pipe
  // TensorBoard would take a page that is named after an event file for another one.
  const bool is_events = path.filename().string().find("tfevents") != std::string::npos;
  return is_events ? path.replace_filename("report.html") : path.replace_extension("report.html");
}

std::filesystem::path report_logs(const Report& arguments) {
  const std::vector<std::filesystem::path> paths(arguments.runs.begin(), arguments.runs.end());
  std::filesystem::path file = report_file(arguments, default_log_report(paths));
  write_log_report(paths, file, arguments.options, arguments.direction, warn);
  return file;
}

std::filesystem::path report_any(const Report& arguments, const Context& context) {
  const auto study = std::ranges::find_if(arguments.runs, holds_study);
  const auto other = std::ranges::find_if_not(arguments.runs, holds_study);
  if (study != arguments.runs.end() && other != arguments.runs.end()) {
    throw InputError(*study, " is a study and ", *other, " is not; a report compares runs, or studies");
  }
  const auto is_log = [](const std::string& path) { return !run_folder::holds_run(path) && logs::holds_log(path); };
  if (study == arguments.runs.end() && std::ranges::any_of(arguments.runs, is_log)) return report_logs(arguments);
  for (const std::string& path : arguments.runs) {
    if (!std::filesystem::exists(path)) throw InputError("there is no run folder, study or log ", path);
  }
  if (arguments.options != LogOptions() || arguments.direction) {
    throw InputError("--metric and the options beside it are for logs; a run's config says what its report watches");
  }
  return study != arguments.runs.end() ? report_studies(arguments) : report_runs(arguments, context);
}

}  // namespace

Status run(const Report& arguments, const Context& context) {
  const auto file = report_any(arguments, context);
  if (context.json) {
    print_result({{"report", file.string()}}, context);
  } else {
    std::cout << file.string() << '\n';
  }
  return success;
}

}  // namespace abrupt::command
