#include "analysis/stored_table.hpp"

#include <fstream>
#include <iomanip>
#include <set>

#include "abrupt/core/error.hpp"
#include "io/checksum.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"

namespace abrupt::analysis {
namespace {

namespace fs = std::filesystem;

std::string next_line(std::istream& input) {
  std::string line;
  std::getline(input, line);
  return line;
}

std::string part_name(int64_t step) { return detail::concat(std::setfill('0'), std::setw(9), step, ".jsonl"); }

}  // namespace

StoredTable::StoredTable(const fs::path& folder, const std::string& name, const Json& settings)
    : path_(folder / (name + ".jsonl")), parts_(folder / "parts" / name), settings_(to_text(settings)) {}

fs::path StoredTable::part(const std::string& split, int64_t step) const { return parts_ / split / part_name(step); }

bool StoredTable::has(const std::string& split, int64_t step, const std::string& weights) const {
  std::ifstream input(part(split, step));
  return next_line(input) == settings_ && next_line(input) == weights;
}

void StoredTable::save(const std::string& split, int64_t step, const std::string& weights, const Table& rows) const {
  std::string text = settings_ + '\n' + weights + '\n';
  for (const auto& row : rows) text += to_text(row) + '\n';
  write_file(part(split, step), text);
}

void StoredTable::join(const std::vector<int64_t>& checkpoints) const {
  if (!fs::exists(parts_)) return;
  std::set<fs::path> names;
  for (const int64_t step : checkpoints) names.insert(part_name(step));
  std::set<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(parts_)) {
    if (entry.is_regular_file()) files.insert(entry.path());
  }

  Staged joined(path_);
  OutputFile output(joined.path(), OutputFile::Mode::replace);
  for (const auto& file : files) {
    auto input = open_input(file);
    if (!names.contains(file.filename()) || next_line(input) != settings_) {
      fs::remove(file);
      continue;
    }
    next_line(input);
    for (std::string row; std::getline(input, row);) output.write(row + '\n');
  }
  output.sync();
  // A table that has not changed keeps its date, for tools such as make and rsync.
  if (!fs::exists(path_) || file_crc32c(path_) != file_crc32c(joined.path())) joined.commit();
}

}  // namespace abrupt::analysis
