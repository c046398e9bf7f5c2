#include "curves/logs/sources.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "abrupt/core/error.hpp"
#include "curves/logs/keys.hpp"
#include "io/tensorboard.hpp"

namespace abrupt::logs {
namespace {

namespace fs = std::filesystem;

bool is_event_file(const fs::path& file) { return file.filename().string().find(".tfevents.") != std::string::npos; }

/// The folder of the MLflow run that the file is a metric of, or nothing.
std::optional<fs::path> mlflow_run_of(const fs::path& file) {
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "metrics" && exists(folder.parent_path() / "meta.yaml")) return folder.parent_path();
  }
  return std::nullopt;
}

fs::path in_full(const fs::path& path) { return (fs::current_path() / path).lexically_normal(); }

std::vector<fs::path> logs_in(const fs::path& folder) {
  constexpr int64_t most_entries = 1'000'000;
  if (exists(folder / "metrics.jsonl")) return {folder / "metrics.jsonl"};
  std::vector<fs::path> events, others;
  int64_t entries = 0;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied);
  for (; entry != fs::recursive_directory_iterator(); ++entry) {
    if (++entries > most_entries) throw InputError(folder, " holds more than the limit of ", most_entries, " files");
    const fs::path& path = entry->path();
    if (path.filename() == ".trash") entry.disable_recursion_pending();  // MLflow's deleted experiments
    if (!entry->is_regular_file()) continue;
    if (is_event_file(path)) {
      events.push_back(path);
    } else if (path.filename() == "metrics.csv" || mlflow_run_of(in_full(path))) {
      others.push_back(path);
    }
  }
  // With two loggers, one run is both in events and in a table.
  std::set<fs::path> folders;
  for (const fs::path& file : events) folders.insert(file.parent_path());
  std::ranges::copy_if(others, std::back_inserter(events),
                       [&](const fs::path& file) { return !folders.contains(file.parent_path()); });
  if (events.empty() && exists(folder / "trainer_state.json")) return {folder / "trainer_state.json"};
  std::ranges::sort(events);  // an event file's name begins with the time
  return events;
}

/// Writers put a part of one run's events into folders below the run's. `add_scalars("loss", {"val": ...})` makes
/// `loss_val`, or `loss/val` in tensorboardX, and Keras makes `train` and `validation`. Returns the run's folder.
fs::path run_of_events(const fs::path& folder, const std::string& tag, const std::set<fs::path>& folders,
                       Source& source) {
  const std::string name = folder.filename().string();
  std::string flat = tag + '_';
  std::ranges::replace(flat, '/', '_');
  if (!tag.empty() && name.starts_with(flat) && folders.contains(folder.parent_path())) {
    source.tag_suffix = '/' + name.substr(flat.size());
    return folder.parent_path();
  }
  if (const std::string above = folder.parent_path().string(); above.ends_with('/' + tag)) {
    if (fs::path run = above.substr(0, above.size() - tag.size() - 1); folders.contains(run)) {
      source.tag_suffix = '/' + name;
      return run;
    }
  }
  const auto is_split = [&](Split split) {
    return std::ranges::any_of(folders, [&](const fs::path& other) {
      return split_named(other.filename().string()) == split && other.parent_path() == folder.parent_path();
    });
  };
  if (split_named(name) == Split::none || !is_split(Split::training) || !is_split(Split::held_out)) return folder;
  source.tag_prefix = name + '/';
  return folder.parent_path();
}

/// The logs of a folder, each named by the full path of its run.
std::vector<Source> sources_in(const fs::path& folder) {
  const std::vector<fs::path> files = logs_in(folder);
  if (files.empty()) {
    throw InputError(folder, " is a folder without the logs of TensorBoard, Lightning or MLflow; name the log in it");
  }
  std::set<fs::path> folders;
  for (const fs::path& file : files) folders.insert(in_full(file).parent_path());
  std::vector<Source> sources;
  for (const fs::path& file : files) {
    Source source = {file, {}};
    fs::path run = mlflow_run_of(in_full(file)).value_or(in_full(file).parent_path());
    if (is_event_file(file)) {
      const EventOutline outline = outline_of_events(file);
      if (outline.is_hyperparameters) continue;
      run = run_of_events(run, outline.first_tag, folders, source);
    }
    source.name = run.string();
    sources.push_back(std::move(source));
  }
  return sources;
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
  std::vector<Source> sources;
  std::set<fs::path> files, places;
  for (const fs::path& path : paths) {
    std::vector<Source> found = {{path, in_full(path).string()}};
    if (is_directory(path)) found = sources_in(path);
    for (Source& source : found) {
      const fs::path file = in_full(source.path);
      if (!files.insert(file).second) continue;
      if (const auto run = mlflow_run_of(file)) source.metric = file.lexically_relative(*run / "metrics").string();
      places.insert(source.name);
      sources.push_back(std::move(source));
    }
  }
  if (sources.empty()) throw InputError(paths.front(), " holds only hyperparameters, and no curve");
  const fs::path shared = shared_folder(places);
  for (Source& source : sources) {
    source.name = fs::path(source.name).lexically_relative(shared).string();
    source.is_one_of_several = places.size() > 1;
  }
  return sources;
}

}  // namespace abrupt::logs
