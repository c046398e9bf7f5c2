#include "run/record.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/key_error.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt {
namespace {

Record record_from(Json stored) {
  const auto take = [&](const char* key, bool required = true) {
    Json value = required ? stored.at(key) : stored.value(key, Json());
    stored.erase(key);
    return value;
  };
  Record record;
  take("format_version");
  if (const Json parent = take("parent", false); !parent.is_null()) {
    record.parent = {parent.at("run"), parent.at("step"), parent.at("overrides")};
  }
  record.first_weights = take("first_weights");
  for (const Json& floor : take("floors")) {
    record.floors.push_back(
        {floor.at("name"), floor.at("metric"), floor.at("value").is_null() ? NAN : floor.at("value").get<double>()});
  }
  for (const Json& segment : take("stretches"))
    record.segments.push_back({segment.at("from_step"), segment.at("config"), segment.value("fingerprint", Json())});
  record.memory = take("memory", false);
  record.machine = std::move(stored);
  if (record.device().empty() || record.segments.empty() || record.segments.front().from_step != 0) {
    throw Error("it lacks the device, or the config from step 0");
  }
  return record;
}

}  // namespace

bool Parent::is_at(const std::filesystem::path& folder, std::optional<int64_t> at_step) const {
  return weakly_canonical(absolute(folder)) / "" == std::filesystem::path(run) / "" && at_step.value_or(step) == step;
}

const StoredSegment& Record::stored_segment_from(int64_t step) const {
  const auto governs = [&](const StoredSegment& segment) { return segment.from_step <= std::max<int64_t>(step, 0); };
  return *std::ranges::find_if(std::views::reverse(segments), governs);
}

Record read_record(const std::filesystem::path& run) {
  Json stored = read_json(run / run_folder::record);
  try {
    return record_from(std::move(stored));
  } catch (const std::exception& cause) {
    throw InputError(run / run_folder::record, " is damaged: ", cause.what());
  }
}

void write_record(const std::filesystem::path& run, const Record& record) {
  Json stored = {{"format_version", run_folder::format_version}};
  stored.update(record.machine);
  stored["parent"] = nullptr;
  if (const auto& parent = record.parent) {
    stored["parent"] = {{"run", parent->run}, {"step", parent->step}, {"overrides", parent->overrides}};
  }
  stored["first_weights"] = record.first_weights;
  stored["floors"] = Json::array();
  for (const auto& [name, metric, value] : record.floors)
    stored["floors"].push_back({{"name", name}, {"metric", metric}, {"value", value}});
  for (const auto& [from_step, config, fingerprint] : record.segments)
    stored["stretches"].push_back({{"from_step", from_step}, {"config", config}, {"fingerprint", fingerprint}});
  if (!record.memory.is_null()) stored["memory"] = record.memory;
  write_json(run / run_folder::record, stored);
}

void record_memory(const std::filesystem::path& run, Json memory) {
  Record record = read_record(run);
  Json& peak = memory.at("peak_memory_bytes");
  if (record.memory.contains("peak_memory_bytes")) peak = std::max(peak, record.memory.at("peak_memory_bytes"));
  if (memory == record.memory) return;
  record.memory = std::move(memory);
  write_record(run, record);
}

Experiment parse_stored(const Json& config, const Registry& registry) {
  try {
    return parse_experiment(config, {}, registry);
  } catch (const KeyError& error) {
    std::string pointer = "/" + error.path();
    std::ranges::replace(pointer, '.', '/');
    if (!pointer.ends_with("/type") || !config.contains(Json::json_pointer(pointer))) throw;
    throw InputError(error.path(), " is ", config.at(Json::json_pointer(pointer)),
                     ", which this program does not have; the run needs the program that registered that type, or in "
                     "Python its --plugin FILE.py");
  }
}

}  // namespace abrupt
