#include "abrupt/report/report.hpp"

#include <iostream>

#include "commands.hpp"
#include "console.hpp"

namespace abrupt::command {

Status run(const Report& arguments, const Context& context) {
  std::vector<Run> runs;
  runs.reserve(arguments.runs.size());
  for (const std::string& folder : arguments.runs) runs.emplace_back(folder, context.registry, warn);

  std::filesystem::path file = arguments.out.empty() ? "comparison.html" : arguments.out;
  if (arguments.out.empty() && runs.size() == 1) {
    file = write_report(runs.front());
  } else {
    write_report(runs, file);
  }

  if (context.json) {
    print_result({{"report", file.string()}}, context);
  } else {
    std::cout << file.string() << '\n';
  }
  return success;
}

}  // namespace abrupt::command
