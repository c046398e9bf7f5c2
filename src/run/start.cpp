#include "run/start.hpp"

#include <algorithm>

#include "abrupt/core/error.hpp"
#include "core/launcher.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

/// Tells the files of an unfinished start from those of a run that has lost its config.
constexpr const char* mark = ".starting";
constexpr std::array prepared = {run_folder::taken_weights, run_folder::imported,    run_folder::metrics,
                                 run_folder::checkpoints,   run_folder::tensorboard, run_folder::parameter_names,
                                 run_folder::table};

bool is_leftover(const fs::path& folder, const std::string& name) {
  if (!exists(folder / FolderLock::file_name)) return false;
  if (std::ranges::find(prepared, name) != prepared.end()) return exists(folder / mark);
  return name == FolderLock::file_name || name == mark || name == run_folder::record || name.ends_with(Staged::suffix);
}

}  // namespace

void require_vacant(const fs::path& folder) {
  if (!exists(folder)) return;
  if (!is_directory(folder)) throw InputError(folder, " is a file; a run needs a new or empty folder");
  if (run_folder::holds_run(folder)) {
    throw InputError(folder, " holds a run already; resume it, or choose another folder", advice_for_launched_copies());
  }
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!is_leftover(folder, name)) throw InputError(folder, " holds ", name, "; a run needs a new or empty folder");
  }
}

void start_run(const fs::path& folder, const Json& config, const std::function<Record()>& prepare) {
  require_vacant(folder);  // again, now that no other process can be starting there
  const OutputFile marked(folder / mark, OutputFile::Mode::replace);
  for (const char* name : prepared) fs::remove_all(folder / name);
  write_record(folder, prepare());
  write_json(folder / run_folder::config, config);
  fs::remove(folder / mark);
}

}  // namespace abrupt
