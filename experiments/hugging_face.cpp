#include <iostream>

#include "abrupt/train/import.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "run/summary.hpp"

namespace abrupt::command {

Status run(const Import& arguments, const Context& context) {
  const Run imported = import_hugging_face(
      arguments.source, arguments.out, {arguments.config, arguments.overrides, context.registry}, {.on_warning = warn});
  const Summary summary = read_summary(imported);
  if (summary.status == RunStatus::diverged)
    throw Error("the weights or the loss of the imported model are not finite");
  const Json& row = summary.final_row;
  Json result = {{"run", arguments.out}, {"model", imported.config().at("model").at("type")}};
  if (!row.is_null()) result["loss"] = row.at("loss");
  print_result(result, context);
  if (row.is_null()) {
    std::cerr << "To train it on a text: abrupt fork " << arguments.out << " --out RUN --set task.path=FILE\n";
  } else if (summary.status != RunStatus::finished) {
    std::cerr << "To train it: abrupt resume " << arguments.out << '\n';
  }
  return success;
}

Status run(const Export& arguments, const Context& context) {
  const Run stored(arguments.run, context.registry, warn);
  const int64_t step = arguments.step ? *arguments.step : stored.last_checkpoint();
  export_hugging_face(stored, step, arguments.out);
  print_result({{"step", step}, {"out", arguments.out}}, context);
  return success;
}

}  // namespace abrupt::command
