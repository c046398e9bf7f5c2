#include "config/raw_config.hpp"

#include <algorithm>

#include "core/names.hpp"
#include "io/json_files.hpp"
#include "model/transformer/options_json.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr size_t most_extended = 16;

std::string below(const std::string& path, const std::string& key) { return path.empty() ? key : path + "." + key; }

/// The value at a dotted path, made null if it was not there.
Json& place_of(Json& config, const std::string& path) {
  Json* place = &config;
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('.', start), path.size());
    if (!place->is_object() && !place->is_null()) {
      throw InputError("cannot set ", path, ": ", path.substr(0, start - 1), " is a ", place->type_name(),
                       " and has no keys; set the whole of it");
    }
    place = &(*place)[path.substr(start, end - start)];
    start = end + 1;
  }
  return *place;
}

/// Takes out of `model` what it only repeats from its old preset, so that the new one chooses.
void forget_preset(Json& model, const Json& old_type, const std::set<std::string>& set_by_name = {}) {
  const Json choices = preset_choices(old_type.is_string() ? old_type.get<std::string>() : "",
                                      model.value("readout_transform", Json()) == true);
  for (const auto& [key, choice] : choices.items()) {
    if (!set_by_name.contains("model." + key) && model.value(key, Json()) == choice) model.erase(key);
  }
}

bool is_optimizer(const std::string& path) { return path == "optimizer" || path == "optimizer.fallback"; }

/// The keys of the object at `path` that mean something else once its `key` becomes `value`. A learning rate does not
/// carry over from one optimizer to another, and neither does the split of the parameters that a fallback makes.
std::vector<std::string> dependents(const Json& object, const std::string& path, const std::string& key,
                                    const Json& value) {
  if (!object.is_object() || !is_optimizer(path)) return {};
  if (key == "whitening" && object.value(key, Json()) != value) return {"iterations", "beta", "sequential"};
  const Json type = object.value("type", path == "optimizer" ? Json() : Json("adam"));
  if (key != "type" || type.is_null() || type == value) return {};
  return keys_of(object.get_ref<const Json::object_t&>());
}

/// The layer that the last of `layers` extends.
Layer extended_by(const std::vector<Layer>& layers, const fs::path& folder) {
  std::string name;
  Fields(layers.back().object).read("extends", name);
  const fs::path file = folder / name;
  Json object = read_json(file);
  if (!object.is_object()) throw InputError(file, " must hold an object, not ", object.type_name());
  const auto is_same = [&](const Layer& layer) { return !layer.file.empty() && fs::equivalent(layer.file, file); };
  if (std::ranges::any_of(layers, is_same)) throw InputError("extends goes round in a circle, back to ", file);
  if (layers.size() > most_extended) {
    throw InputError("extends leads through more than the limit of ", most_extended, " files");
  }
  return {file, std::move(object)};
}

}  // namespace

std::vector<Layer> layers_of(Json object, const fs::path& folder) {
  std::vector<Layer> layers = {{{}, std::move(object)}};
  while (layers.back().object.contains("extends")) {
    const fs::path& file = layers.back().file;
    Layer next = file.empty() ? extended_by(layers, folder)
                              : naming(file, [&] { return extended_by(layers, file.parent_path()); });
    layers.back().object.erase("extends");
    layers.push_back(std::move(next));
  }
  std::ranges::reverse(layers);
  return layers;
}

RawConfig::RawConfig(const Json& config, const fs::path& folder) {
  for (const auto& [file, object] : layers_of(config, folder)) merge(config_, object, "", file);
  fields();  // which refuses what is no object
}

void RawConfig::merge(Json& place, const Json& changes, const std::string& path, const fs::path& file) {
  if (!place.is_object() || !changes.is_object()) {
    place = changes;
    replaced(path, file);
    return;
  }
  for (const auto& [key, value] : changes.items()) {
    for (const std::string& dependent : dependents(place, path, key, value)) place.erase(dependent);
  }
  if (changes.contains("type") && changes["type"] != place.value("type", Json())) {
    if (path == "model") forget_preset(place, place.value("type", Json()));
    let_go(place, path);
  }
  for (const auto& [key, value] : changes.items()) {
    droppable_.erase(below(path, key));
    merge(place[key], value, below(path, key), file);
  }
}

void RawConfig::set(const Overrides& overrides) {
  std::set<std::string> set_by_name;
  for (const std::string& change : overrides) {
    const std::string path = change.substr(0, change.find('='));
    if (path == change || ("." + path + ".").find("..") != std::string::npos || std::ranges::count(path, '.') > 32) {
      throw InputError("cannot set \"", change, "\": write path.to.key=VALUE");
    }
    const std::string text = change.substr(path.size() + 1);
    const Json value = Json::accept(text) ? parse_json(text) : Json(text);
    const std::string object = path.substr(0, path.rfind('.'));
    if (object != path && is_optimizer(object)) drop_dependents(object, path.substr(object.size() + 1), value);
    if (const Json old = std::exchange(place_of(config_, path), value); path.ends_with(".type") && old != value) {
      if (object == "model") forget_preset(config_["model"], old, set_by_name);
      let_go(place_of(config_, object), object);
    }
    replaced(path, {});
    set_by_name.insert(path);
    overridden_.insert(path);
  }
  for (const std::string& path : set_by_name) droppable_.erase(path);
  // This asks for a task's data as they are now. Most tasks have their fingerprint in run.json, and not as a key.
  if (std::ranges::count(overrides, "task.fingerprint=null") > 0) droppable_.insert("task.fingerprint");
}

void RawConfig::drop_dependents(const std::string& path, const std::string& key, const Json& value) {
  for (const std::string& dependent : dependents(place_of(config_, path), path, key, value)) {
    Json before = config_;
    place_of(config_, path).erase(dependent);
    for (const std::string& name : overridden_) {
      if ((name + ".").starts_with(below(path, dependent) + ".")) place_of(config_, name) = place_of(before, name);
    }
  }
}

void RawConfig::let_go(const Json& object, const std::string& path) {
  for (const auto& entry : object.items()) droppable_.insert(below(path, entry.key()));
}

void RawConfig::replaced(const std::string& path, const fs::path& file) {
  // '/' follows '.', so these ranges hold the paths below this one.
  droppable_.erase(droppable_.lower_bound(path + "."), droppable_.lower_bound(path + "/"));
  overridden_.erase(overridden_.lower_bound(path + "."), overridden_.lower_bound(path + "/"));
  origins_.erase(origins_.lower_bound(path + "."), origins_.lower_bound(path + "/"));
  origins_[path] = file;
}

Json RawConfig::state() const {
  return {{"config", config_}, {"droppable", droppable_}, {"overridden", overridden_}, {"origins", origins_}};
}

RawConfig RawConfig::from_state(const Json& state) {
  RawConfig raw(Json::object());
  raw.config_ = state.at("config");
  state.at("droppable").get_to(raw.droppable_);
  state.at("overridden").get_to(raw.overridden_);
  state.at("origins").get_to(raw.origins_);
  return raw;
}

void RawConfig::blame(const KeyError& error) const {
  std::string path = error.path().substr(0, error.path().find('['));
  std::string pointer = "/" + path;
  std::ranges::replace(pointer, '.', '/');
  const bool is_given = origins_.contains(path) ||
                        (pointer.find('~') == std::string::npos && config_.contains(Json::json_pointer(pointer)));
  while (!origins_.contains(path)) path.resize(path.find('.') == std::string::npos ? 0 : path.rfind('.'));
  if (!is_given || origins_.at(path).empty()) throw KeyError(error.path(), error.what());
  throw KeyError(error.path(), "in ", origins_.at(path), ": ", error.what());
}

}  // namespace abrupt
