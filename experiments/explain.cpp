#include "abrupt/study/explain.hpp"

#include <iostream>
#include <numeric>

#include "abrupt/report/report.hpp"
#include "abrupt/study/study.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "report/text_table.hpp"
#include "stop_signals.hpp"

namespace abrupt::command {
namespace {

void print_parts(const Json& result) {
  const auto step = [](const Json& value) {
    return value.is_null() ? "–" : std::to_string(std::llround(value.get<double>()));
  };
  const auto line = [&](const std::string& name, const Json& waited) -> std::vector<std::string> {
    return {name,
            detail::concat(waited.at("learned"), " of ", waited.at("runs")),
            step(waited.at("learned_step")),
            step(waited.at("low")) + " to " + step(waited.at("high")),
            waited.contains("p") ? brief(waited["p"]) : "",
            !waited.contains("helps") ? ""
            : waited["helps"] == true ? "yes"
                                      : "no"};
  };
  std::vector<std::vector<std::string>> lines = {
      {"handed over", "learned", "median step", "95% interval", "p", "helps"}, line("nothing", result.at("control"))};
  for (const Json& part : result.at("parts")) {
    lines.push_back(line(part.at("name"), part));
    if (part.contains("untrained") && part["helps"] == false)
      lines.push_back(line("  the same, untrained", part["untrained"]));
  }
  std::cout << aligned(lines);
}

}  // namespace

Status run(const Explain& arguments, const Context& context) {
  const Run stored(arguments.run, context.registry, warn);
  const std::filesystem::path folder =
      arguments.out.empty() ? canonical(stored.folder()).string() + "-explained" : arguments.out;
  const StopSignals signals;
  std::optional<ProgressBar> bar;
  const auto begin_stage = [&](const std::string& sentence) {
    bar.emplace();
    std::cerr << sentence << '\n';
  };
  const auto show = [&](const Progress& progress) {
    if (bar)
      bar->show(progress.done, progress.total, "", std::reduce(progress.running.begin(), progress.running.end()));
  };
  const ExplainOptions options = {
      .seeds = arguments.seeds.value_or(ExplainOptions().seeds), .jobs = arguments.jobs, .on_stage = begin_stage};
  Json result = explain(stored, folder, options, {show, warn, StopSignals::received});
  bar.reset();
  if (result.is_null()) {
    std::cerr << "Stopped. The same command goes on from here.\n";
    return interrupted;
  }
  result.update({{"study", folder.string()},
                 {"report", write_report(stored).string()},
                 {"study_report", write_study_report(read_study(folder)).string()}});
  if (context.json) {
    print_result(result, context);
    return success;
  }
  print_parts(result);
  std::cout << "Report: " << brief(result["report"]) << "\nCurves of the fresh seeds: " << brief(result["study_report"])
            << '\n';
  print_findings(result["findings"]);
  return success;
}

}  // namespace abrupt::command
