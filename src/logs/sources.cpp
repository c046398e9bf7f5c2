#include "logs/sources.hpp"

#include <algorithm>
#include <set>

#include "abrupt/core/error.hpp"

namespace abrupt::logs {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> logs_in(const fs::path& folder) {
  constexpr int64_t most_entries = 1'000'000;
  if (exists(folder / "metrics.jsonl")) return {folder / "metrics.jsonl"};
  std::vector<fs::path> files;
  int64_t entries = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (++entries > most_entries) throw InputError(folder, " holds more than the limit of ", most_entries, " files");
    const bool is_named_so = entry.path().filename().string().find(".tfevents.") != std::string::npos;
    if (is_named_so && entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);  // a name begins with the time
  return files;
}

/// The deepest folder that all of the places are under.
fs::path shared_folder(const std::set<fs::path>& places) {
  const fs::path first = places.begin()->parent_path(), last = places.rbegin()->parent_path();
  fs::path shared;
  for (auto a = first.begin(), b = last.begin(); a != first.end() && b != last.end() && *a == *b; ++a, ++b)
    shared /= *a;
  return shared;
}

}  // namespace

bool holds_log(const fs::path& path) { return is_directory(path) ? !logs_in(path).empty() : exists(path); }

std::vector<Source> sources_of(const std::vector<fs::path>& paths) {
  if (paths.empty()) throw InputError("name at least one log");
  const auto in_full = [](const fs::path& path) { return (fs::current_path() / path).lexically_normal(); };
  std::vector<Source> sources;
  std::set<fs::path> files, places;
  for (const fs::path& path : paths) {
    const bool is_folder = is_directory(path);
    const std::vector<fs::path> found = is_folder ? logs_in(path) : std::vector{path};
    if (found.empty()) throw InputError(path, " is a folder without TensorBoard's event files; name the log in it");
    for (const fs::path& file : found) {
      if (!files.insert(in_full(file)).second) continue;
      const fs::path place = is_folder ? in_full(file).parent_path() : in_full(file);
      sources.push_back({file, place.string()});
      places.insert(place);
    }
  }
  const fs::path shared = shared_folder(places);
  for (Source& source : sources) {
    source.name = fs::path(source.name).lexically_relative(shared).string();
    source.is_one_of_several = places.size() > 1;
  }
  return sources;
}

}  // namespace abrupt::logs
