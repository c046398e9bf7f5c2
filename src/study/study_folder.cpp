#include "study/study_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>

#include "abrupt/run/run.hpp"
#include "abrupt/study/study.hpp"
#include "core/launcher.hpp"
#include "core/names.hpp"
#include "io/checksum.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt {
namespace fs = std::filesystem;

bool holds_study(const fs::path& folder) { return exists(folder / study_folder::record); }

namespace study_folder {
namespace {

int open_lock_file(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) throw InputError("cannot write ", path, ": ", std::strerror(errno));
  return descriptor;
}

/// Locks or unlocks the byte that stands for `name`. False if another process has it.
bool set_lock(int descriptor, int command, short type, const std::string& name) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = crc32c(name) >> 1;  // two runs that share a byte only wait for each other
  range.l_len = 1;
  while (fcntl(descriptor, command, &range) != 0) {
    if (errno == EACCES || errno == EAGAIN) return false;
    if (means_no_locks(errno)) {
      if (this_rank().is_alone) return true;  // each run's own lock warns of it
      throw InputError(
          "the study's file system has no locks, by which ranks share out runs; use a job array with --index");
    }
    if (errno != EINTR) throw Error("cannot lock the study's folder: ", std::strerror(errno));
  }
  return true;
}

/// Whether the run's own lock is held: by `resume`, or by the worker of a killed sweep in its last moments.
bool is_training(const fs::path& run) {
  const int descriptor = open((run / FolderLock::file_name).c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool is_held = ::flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(descriptor);
  return is_held;
}

}  // namespace

void require_usable(const fs::path& study) {
  run_folder::protect(study);
  if (!exists(study)) return;
  if (!is_directory(study)) throw InputError(study, " is a file; a study needs a folder");
  for (const auto& entry : fs::directory_iterator(study)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    // Asked only now, as another process may just have started the study.
    if (!holds_study(study)) throw InputError(study, " holds ", name, "; a new study needs a new or empty folder");
    read_cells(study);
    return;
  }
}

void write_cells(const fs::path& study, const std::vector<Cell>& cells, std::optional<double> level) {
  Json list = Json::array();
  for (const Cell& cell : cells)
    list.push_back({{"case", cell.case_name}, {"values", cell.values}, {"seeds", cell.seeds}});
  Json stored = {{"format_version", format_version}, {"cells", list}};
  if (level) stored["level"] = *level;
  create_folder(study);
  const WriteLock lock(study);
  write_file(study / record, to_text(stored) + "\n");
}

std::vector<Cell> read_cells(const fs::path& study) {
  if (!holds_study(study)) throw InputError(study, " is not a study folder: it has no ", record);
  const Json stored = read_json(study / record);
  return naming(study / record, [&] {
    Fields fields(stored);
    int version = 0;
    fields.read("format_version", version, between(format_version, format_version));
    if (!fields.peek("cells").is_array() || fields.peek("cells").empty()) throw InputError("it lists no cells");
    std::vector<Cell> cells;
    for (const Json& entry : fields.peek("cells")) {
      Cell& cell = cells.emplace_back();
      Fields inner(entry, "a cell");
      inner.read("case", cell.case_name);
      inner.read("values", cell.values);
      inner.read("seeds", cell.seeds);
      if (!cell.values.is_object() || cell.seeds.empty() || cell.seeds.size() != cells.front().seeds.size()) {
        throw InputError("cell ", cells.size() - 1, " is damaged");
      }
    }
    return cells;
  });
}

std::optional<double> read_level(const fs::path& study) {
  Fields fields(read_json(study / record));
  std::optional<double> level;
  naming(study / record, [&] { fields.read("level", level); });
  return level;
}

fs::path signal_cache(const fs::path& study, const std::string& run) { return study / (run + ".signals"); }

fs::path crash_note(const fs::path& study, const std::string& run) { return study / (run + ".crashed"); }

fs::path censor_note(const fs::path& study, const std::string& run) { return study / (run + ".censored"); }

fs::path learned_note(const fs::path& study, const std::string& run) { return study / (run + ".learned"); }

TrialStatus status_of(const fs::path& study, const std::string& run) {
  TrialStatus status = TrialStatus::waiting;
  try {
    if (run_folder::holds_run(study / run)) status = static_cast<TrialStatus>(Run(study / run).status());
  } catch (const InputError&) {
    status = TrialStatus::damaged;
  }
  if (status == TrialStatus::interrupted && exists(censor_note(study, run))) return TrialStatus::censored;
  if (const fs::path note = learned_note(study, run); status == TrialStatus::interrupted && exists(note)) {
    const std::optional<double> level = read_level(study);  // under another level the run goes on
    if (level && read_json(note).value("level", Json()) == *level) return TrialStatus::learned;
  }
  return !is_settled(status) && exists(crash_note(study, run)) ? TrialStatus::crashed : status;
}

Claims::Claims(fs::path study) : study_(std::move(study)), descriptor_(open_lock_file(study_ / ".claims")) {}

Claims::~Claims() { close(descriptor_); }

bool Claims::take(const std::string& run) {
  if (!set_lock(descriptor_, F_SETLK, F_WRLCK, run)) return false;
  if (!is_training(study_ / run)) return true;
  release(run);
  return false;
}

void Claims::release(const std::string& run) { set_lock(descriptor_, F_SETLK, F_UNLCK, run); }

WriteLock::WriteLock(const fs::path& study) : descriptor_(open_lock_file(study / ".writing")) {
  try {
    set_lock(descriptor_, F_SETLKW, F_WRLCK, "");
  } catch (const Error&) {
    close(descriptor_);
    throw;
  }
}

WriteLock::~WriteLock() { close(descriptor_); }

}  // namespace study_folder
}  // namespace abrupt
