#include "analysis/stored_table.hpp"

#include <fstream>
#include <set>

#include "abrupt/core/error.hpp"
#include "config/fingerprint.hpp"
#include "io/checksum.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt::analysis {
namespace {

namespace fs = std::filesystem;

/// A part: a line that says what its rows were computed from, then the rows.
struct Part {
  Json origin;
  std::string rows;
};

/// Empty if the part is missing or damaged.
Part read_part(const fs::path& file) {
  std::ifstream input(file);
  std::string line;
  std::getline(input, line);
  Part part = {Json::parse(line, nullptr, false), {std::istreambuf_iterator(input), {}}};
  const bool whole = part.origin.is_object() && part.origin["crc32c"] == crc32c(part.rows);
  return whole ? part : Part();
}

}  // namespace

StoredTable::StoredTable(const fs::path& folder, const std::string& name, const Json& settings)
    : path_(folder / (name + ".jsonl")),
      parts_(folder / "parts" / name),
      settings_(settings),
      fingerprint_(settings.value("fingerprint", Json())) {
  settings_.erase("fingerprint");
}

fs::path StoredTable::part(const std::string& split, int64_t step) const {
  return parts_ / split / (run_folder::step_name(step) + ".jsonl");
}

bool StoredTable::is_current(const Json& origin) const {
  if (!origin.contains("settings")) return false;
  // Keys that a later release adds to a task have defaults that leave it as it was.
  Json settings = origin["settings"], task = settings_.at("task");
  task.update(settings.value("task", Json::object()));
  settings["task"] = task;
  return settings == settings_ && data_change(origin.value("fingerprint", Json()), fingerprint_).empty();
}

bool StoredTable::has(const std::string& split, int64_t step, const std::string& weights) const {
  Json origin = read_part(part(split, step)).origin;
  // Rows that lack a fingerprint, or a group that the task has gained, stay in the table until they are asked for.
  return is_current(origin) && origin["weights"] == weights && data_change(fingerprint_, origin["fingerprint"]).empty();
}

void StoredTable::save(const std::string& split, int64_t step, const std::string& weights, const Table& rows) const {
  std::string text;
  for (const auto& row : rows) text += to_text(row) + '\n';
  const Json origin = {
      {"settings", settings_}, {"fingerprint", fingerprint_}, {"weights", weights}, {"crc32c", crc32c(text)}};
  write_file(part(split, step), to_text(origin) + '\n' + text);
}

void StoredTable::join() const {
  if (!fs::exists(parts_)) return;
  std::set<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(parts_)) {
    if (entry.path().extension() == ".jsonl") files.insert(entry.path());
  }

  Staged joined(path_);
  OutputFile output(joined.path(), OutputFile::Mode::replace);
  for (const auto& file : files) {
    if (const Part part = read_part(file); is_current(part.origin)) {
      output.write(part.rows);
    } else {
      fs::remove(file);
    }
  }
  output.sync();
  // A table that has not changed keeps its date, for tools such as make and rsync.
  if (!fs::exists(path_) || file_crc32c(path_) != file_crc32c(joined.path())) joined.commit();
}

}  // namespace abrupt::analysis
