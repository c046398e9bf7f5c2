#include <iostream>

#include "abrupt/hugging_face/import.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "run/measuring.hpp"
#include "run/summary.hpp"

namespace abrupt::command {

Status run(const Import& arguments, const Context& context) {
  ProgressBar bar;
  const auto show = [&](const Progress& progress) {
    if (progress.total > 0) bar.show(progress.done, progress.total, "checkpoints");
  };
  const auto tell = [&](const std::string& message) {
    bar.close();
    warn(message);
  };
  const ImportOptions options = {arguments.config, arguments.overrides, context.registry, arguments.new_head};
  const Run imported = import_hugging_face(arguments.source, arguments.out, options, {show, tell});
  bar.close();
  const Summary summary = read_summary(imported);
  if (summary.status == RunStatus::diverged)
    throw Error("the weights or the loss of the imported model are not finite");
  const Json& row = summary.final_row;
  Json result = {{"run", arguments.out}, {"model", imported.config().at("model").at("type")}};
  if (row.contains("loss")) result["loss"] = row.at("loss");
  const bool is_series = imported.origin() == Origin::series;
  if (is_series) result["checkpoints"] = imported.checkpoints();
  print_result(result, context);
  if (is_series) {
    std::cerr << "To look inside: abrupt analyze " << arguments.out << " --steps all"
              << (has_data(imported.experiment()) ? "\n" : " --set task.path=FILE\n");
  } else if (row.is_null()) {
    std::cerr << "To train it on a text: abrupt fork " << arguments.out << " --out RUN --set task.path=FILE\n";
  } else if (summary.status != RunStatus::finished) {
    std::cerr << "To train it: abrupt resume " << arguments.out << '\n';
  }
  return success;
}

Status run(const Export& arguments, const Context& context) {
  const Run stored(arguments.run, context.registry, warn);
  const int64_t step = arguments.step ? *arguments.step : stored.last_checkpoint();
  export_hugging_face(stored, step, arguments.out, arguments.bare);
  print_result({{"step", step}, {"out", arguments.out}}, context);
  return success;
}

}  // namespace abrupt::command
