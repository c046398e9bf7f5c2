#include "run/layout.hpp"

#include "abrupt/core/error.hpp"

namespace abrupt::run_folder {

bool holds_run(const std::filesystem::path& folder) { return exists(folder / config) && exists(folder / record); }

void protect(const std::filesystem::path& output) {
  for (auto path = weakly_canonical(absolute(output)); path.has_relative_path(); path = path.parent_path()) {
    for (const char* name : {config, record, summary, metrics, checkpoints, tensorboard}) {
      if (path.filename() == name && holds_run(path.parent_path())) {
        throw InputError("cannot write ", output, ": ", name, " belongs to the run there; choose another name");
      }
    }
  }
}

}  // namespace abrupt::run_folder
