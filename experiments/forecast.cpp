#include "abrupt/study/forecast.hpp"

#include <iostream>

#include "commands.hpp"
#include "console.hpp"
#include "core/names.hpp"

namespace abrupt::command {

Status run(const ForecastDrop& arguments, const Context& context) {
  ForecastOptions options = {
      .step = arguments.step, .looks_ahead = !arguments.no_look_ahead, .metrics = arguments.metrics};
  if (!arguments.study.empty()) options.study = arguments.study;
  const Forecast found = forecast(Run(arguments.run, context.registry, warn), options, warn);
  if (context.json) {
    print_result(to_json(found), context);
  } else if (found.method == "seen") {
    std::cout << "By step " << found.looked_ahead_to << " the run has dropped, at step " << found.step << ".\n";
  } else {
    std::cout << "Seen from step " << found.made_at << ", the run drops near step " << found.step
              << " (80%: " << found.low << " to " << found.high << ").\n";
    if (found.median_of_others) {
      std::cout << "The " << found.runs << " other runs that had yet to drop did so at a median of "
                << *found.median_of_others << ".\n";
    }
    if (!found.signals.empty()) std::cout << "It weighs most: " << listing(found.signals) << '\n';
  }
  return success;
}

}  // namespace abrupt::command
