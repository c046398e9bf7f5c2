#include "abrupt/analysis/analyze.hpp"

#include <iostream>

#include "abrupt/report/report.hpp"
#include "abrupt/study/study.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "core/names.hpp"
#include "stop_signals.hpp"

namespace abrupt::command {
namespace {

Json summary_to_json(const AnalyzeSummary& summary, const std::filesystem::path& report) {
  return {{"steps", summary.steps},       {"tables", summary.tables}, {"left_out", summary.left_out},
          {"computed", summary.computed}, {"reused", summary.reused}, {"report", report},
          {"findings", summary.findings}};
}

void print_summary(const AnalyzeSummary& summary, const std::filesystem::path& report) {
  std::cout << "Steps: " << listing(summary.steps) << " (" << summary.computed << " measured, " << summary.reused
            << " already there)\n";
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [name, reason] : summary.left_out) by_reason[reason].push_back(name);
  for (const auto& [reason, names] : by_reason) std::cout << "Left out " << listing(names) << ": " << reason << '\n';
  if (!summary.tables.empty())
    std::cout << "Tables in " << summary.tables.begin()->second.parent_path().string() << ": "
              << listing(keys_of(summary.tables)) << '\n';
  std::cout << "Report: " << report.string() << '\n';
  print_findings(summary.findings);
}

AnalyzeSummary analyze_with_progress(const Run& stored, const Analyze& arguments, const Context& context) {
  ProgressBar bar;
  const auto show = [&](const Progress& progress) {
    bar.show(progress.done, progress.total,
             detail::concat(progress.row["analysis"].get<std::string>(), " at step ", progress.row["checkpoint"]));
  };
  AnalyzeSummary summary = analyze(stored,
                                   {arguments.names, arguments.all_steps ? stored.checkpoints() : arguments.steps,
                                    arguments.split, arguments.overrides, optional_run(arguments.other, context)},
                                   {.on_progress = show, .on_warning = warn, .should_stop = StopSignals::received});
  if (const int64_t done = summary.computed + summary.reused; done > 0 && !summary.interrupted)
    bar.show(done, done, "done");
  return summary;
}

}  // namespace

Status run(const Analyze& arguments, const Context& context) {
  const StopSignals signals;
  const bool is_study = holds_study(arguments.run);
  Json by_run = Json::object();
  for (const std::filesystem::path& folder : is_study ? runs_with_checkpoints(read_study(arguments.run))
                                                      : std::vector<std::filesystem::path>{arguments.run}) {
    const Run stored(folder, context.registry, warn);
    if (is_study && !context.json) std::cout << (by_run.empty() ? "" : "\n") << stored.name() << '\n';
    const AnalyzeSummary summary = analyze_with_progress(stored, arguments, context);
    const std::filesystem::path report = write_report(stored);
    by_run[stored.name()] = summary_to_json(summary, report);
    if (!context.json) print_summary(summary, report);
    if (StopSignals::received()) break;
  }
  if (context.json) print_result(is_study ? Json{{"runs", by_run}} : by_run.front(), context);
  if (!StopSignals::received()) return success;
  std::cerr << "Stopped. The same command goes on from here.\n";
  return interrupted;
}

}  // namespace abrupt::command
