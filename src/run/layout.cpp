#include "run/layout.hpp"

#include <algorithm>
#include <iomanip>

#include "core/names.hpp"

namespace abrupt::run_folder {

std::string step_name(int64_t step) { return detail::concat(std::setfill('0'), std::setw(step_digits), step); }

void require_checkpoint(const std::filesystem::path& run, const std::vector<int64_t>& steps, int64_t step) {
  if (!std::ranges::binary_search(steps, step)) {
    throw InputError(run, " has no checkpoint at step ", step, "; it has ", listing(steps));
  }
}

bool holds_run(const std::filesystem::path& folder) { return exists(folder / config) && exists(folder / record); }

void protect(const std::filesystem::path& output) {
  for (auto path = weakly_canonical(absolute(output)); path.has_relative_path(); path = path.parent_path()) {
    for (const char* name :
         {config, record, summary, metrics, checkpoints, tensorboard, taken_weights, imported, table}) {
      if (path.filename() == name && holds_run(path.parent_path())) {
        throw InputError("cannot write ", output, ": ", name, " belongs to the run there; choose another name");
      }
    }
  }
}

}  // namespace abrupt::run_folder
