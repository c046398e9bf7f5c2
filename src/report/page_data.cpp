#include "report/page_data.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <utility>

#include "io/json_files.hpp"
#include "run/curves.hpp"
#include "run/floors.hpp"

namespace abrupt {
namespace {

constexpr size_t pieces = 1000;

/// Adds a pair of `path.to.key` and its value for each leaf. Values go as text, since JavaScript would round a seed.
void flatten(const Json& json, const std::string& path, Json& pairs) {
  if (!json.is_object() || json.empty()) {
    pairs.push_back(Json::array({path, json.is_string() ? json.get<std::string>() : to_text(json)}));
    return;
  }
  for (const auto& item : json.items()) flatten(item.value(), path + (path.empty() ? "" : ".") + item.key(), pairs);
}

/// run.json without what the page shows elsewhere: its floors, and the configs of its segments but for their changes.
Json facts_of(Json record) {
  const Json segments = record.value("stretches", Json::array());
  record.erase("floors");
  record.erase("stretches");
  for (size_t index = 1; index < segments.size(); ++index) {
    const Json before = flattened(segments[index - 1].at("config"));
    for (const Json& pair : flattened(segments[index].at("config"))) {
      if (std::find(before.begin(), before.end(), pair) != before.end()) continue;
      record[detail::concat("from step ", segments[index].at("from_step"), ": ", pair[0].get<std::string>())] = pair[1];
    }
  }
  return flattened(record);
}

Json curves_of(const Table& rows) {
  Json curves = Json::array();
  std::set<std::string> seen = {"step", "seconds"};
  for (const Json& row : rows) {
    for (const auto& item : row.items()) {
      if (!item.value().is_number() || !seen.insert(item.key()).second) continue;
      const Curve whole = curve_of(rows, item.key());
      const Curve curve = thin(whole);
      curves.push_back(
          {{"metric", curve.metric}, {"steps", curve.steps}, {"values", curve.values}, {"points", whole.steps.size()}});
    }
  }
  return curves;
}

Json run_data(const Run& run, const std::string& name) {
  const Json config = run.config();
  const Json summary = run.summary();
  const Table rows = run.metrics();
  // Importing leaves a run that is ready for fine-tuning, which its summary calls interrupted.
  const bool is_only_imported = run.origin() == Origin::imported && summary.at("status") == "interrupted" &&
                                (rows.empty() || rows.back().at("step") == 0);
  return {{"name", name},
          {"status", is_only_imported ? Json("imported") : summary.at("status")},
          {"diverged_at", summary.value("diverged_at", Json())},
          {"last", rows.empty() ? Json::object() : rows.back()},
          {"watched", config.at("drops")},
          {"curves", curves_of(rows)},
          {"floors", floors_of(run)},
          {"drops", to_json(run.drops())},
          {"config", flattened(config)},
          {"record", facts_of(run.record())}};
}

}  // namespace

std::string short_name(const std::filesystem::path& path, const std::set<std::filesystem::path>& all) {
  std::filesystem::path ending = path.filename();
  const auto count_alike = [&] {
    const auto is_alike = [&](const auto& other) {
      return other != path && other.string().ends_with("/" + ending.string());
    };
    return std::ranges::count_if(all, is_alike);
  };
  std::string name = ending.string();
  auto above = path.parent_path();
  for (auto alike = count_alike(); alike > 0 && above.has_filename(); above = above.parent_path()) {
    ending = above.filename() / ending;
    const auto before = std::exchange(alike, count_alike());
    name.insert(0, alike < before ? above.filename().string() + "/" : "…/");
  }
  return name;
}

Json flattened(const Json& json) {
  Json pairs = Json::array();
  flatten(json, "", pairs);
  return pairs;
}

Curve thin(const Curve& curve) {
  const size_t size = curve.steps.size();
  if (size <= 4 * pieces) return curve;
  std::set<size_t> kept = {0, size - 1};
  for (size_t first = 0; first < size;) {
    // Early pieces are short, because a logarithmic axis spreads them out.
    const size_t end = std::min(size, first + 1 + std::min(size / pieces, first / 50));
    const double* values = curve.values.data();
    const auto [lowest, highest] = std::minmax_element(values + first, values + end);
    kept.insert(lowest - values);
    kept.insert(highest - values);
    first = end;
  }
  Curve thinned{curve.metric, {}, {}};
  for (const size_t index : kept) {
    thinned.steps.push_back(curve.steps[index]);
    thinned.values.push_back(curve.values[index]);
  }
  return thinned;
}

Json page_data(const std::vector<Run>& runs) {
  std::set<std::filesystem::path> folders;
  for (const Run& run : runs) folders.insert(std::filesystem::canonical(run.folder()));
  std::set<std::filesystem::path> done;
  Json data = Json::array();
  for (const Run& run : runs) {
    const auto folder = std::filesystem::canonical(run.folder());
    if (done.insert(folder).second) data.push_back(run_data(run, short_name(folder, folders)));
  }
  return data;
}

}  // namespace abrupt
