#include "abrupt/train/train.hpp"

#include <iostream>

#include "abrupt/report/report.hpp"
#include "commands.hpp"
#include "config/parts.hpp"
#include "console.hpp"
#include "core/launcher.hpp"
#include "follow.hpp"
#include "report/text_plot.hpp"
#include "run/curves.hpp"
#include "run/summary.hpp"
#include "stop_signals.hpp"

namespace abrupt::command {
namespace {

/// The curve that the progress bar and the plot follow.
std::string main_metric(const Json& config) {
  const std::vector<Watch> watches = read_watches(config.at("drops"));
  return watches.empty() ? "loss" : watches.front().metric;
}

void print_outcome(const Run& run, const Context& context) {
  Json summary = run.summary();
  Json report;
  try {
    report = write_report(run).string();
  } catch (const std::exception& error) {  // the run itself is safe
    warn(std::string("there is no new report: ") + error.what());
  }
  if (context.json) {
    summary.update({{"run", run.folder().string()}, {"report", report}});
    print_result(summary, context);
    return;
  }
  const std::vector<Drop> drops = run.drops();
  std::cout << text_plot(curve_of(run.metrics(), main_metric(run.config())), run.floors(), drops) << '\n';
  for (const Drop& drop : drops) std::cout << describe(drop) << '\n';
  if (drops.empty()) std::cout << "No drop was found.\n";
  if (!report.is_null()) std::cout << "Report: " << brief(report) << '\n';
}

}  // namespace

Status on_all_ranks(const Context& context, const std::function<Status()>& work) {
  std::optional<StopSignals> ignored;  // the first rank stops all, at one step
  if (this_rank().global > 0) ignored.emplace();
  Status status = success;
  data_parallel([&] { status = work(); }, context.registry);
  return status;
}

Status follow(const std::function<Run(const Monitor&)>& training, const Json& config, const Context& context) {
  const StopSignals signals;
  const std::string metric = main_metric(config);
  ProgressBar bar;
  const auto show = [&](const Progress& progress) {
    const auto value = [&](const std::string& key) {
      return progress.row.contains(key) ? key + " " + brief(progress.row[key]) : "";
    };
    bar.show(progress.done, progress.total, value("loss") + (metric == "loss" ? "" : "  " + value(metric)));
  };
  const Run run = training({.on_progress = show, .on_warning = warn, .should_stop = StopSignals::received});
  bar.close();
  print_outcome(run, context);

  const Summary summary = read_summary(run);
  if (summary.diverged_at) {
    throw Error(
        "the run diverged: the loss is not finite at step ", *summary.diverged_at,
        run.checkpoints().empty() ? "" : detail::concat("; its last checkpoint is step ", run.last_checkpoint()));
  }
  if (summary.status == RunStatus::finished) return success;
  std::cerr << "Stopped at step " << (summary.final_row.is_null() ? Json(0) : summary.final_row.at("step"))
            << ". To go on: abrupt resume " << run.folder().string() << '\n';
  return StopSignals::received() ? interrupted : success;
}

Status run(const Train& arguments, const Context& context) {
  return on_all_ranks(context, [&] {
    const Experiment experiment = load_experiment(arguments.config, arguments.overrides, context.registry);
    const std::filesystem::path folder = arguments.out.empty() ? "runs" / std::filesystem::path(arguments.config).stem()
                                                               : std::filesystem::path(arguments.out);
    const auto start = arguments.resume ? train_or_resume : train;
    return follow([&](const Monitor& monitor) { return start(experiment, folder, monitor); }, to_json(experiment),
                  context);
  });
}

Status run(const Resume& arguments, const Context& context) {
  return on_all_ranks(context, [&] {
    const Run stored(arguments.run, context.registry, warn);
    return follow([&](const Monitor& monitor) { return resume(stored, arguments.steps, monitor); },
                  to_json(stored.experiment()), context);
  });
}

}  // namespace abrupt::command
